/* The commands of lull-idle. */
#pragma once

#include "common/command.h"

extern const struct command report_command, check_command, autostart_command;
