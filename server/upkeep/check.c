#include "server/commands.h"

const struct command check_command = {.name = "check"};
