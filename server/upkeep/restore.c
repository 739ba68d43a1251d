#include "server/commands.h"

const struct command restore_command = {.name = "restore"};
