#include "server/commands.h"

const struct command link_command = {.name = "link"};
