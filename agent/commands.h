/* The commands of lull-agent. `link` is defined with `join`; `pause`, `resume`, `set` and `leave`
 * in steer.c; and the others in their own files. */
#pragma once

#include "common/command.h"

extern const struct command join_command, link_command, run_command, status_command, pause_command,
    resume_command, set_command, leave_command, doctor_command;
