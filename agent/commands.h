/* The commands of lull-agent. `link` is defined with `join`, and the others in their own files. */
#pragma once

#include "common/command.h"

extern const struct command join_command, link_command, run_command, status_command;
