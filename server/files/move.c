#include "server/commands.h"

const struct command move_files_command = {.name = "move-files"};
