#include "server/commands.h"

const struct command backup_command = {.name = "backup"};
