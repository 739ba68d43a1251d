/* Starts the executable, from inside its confinement, with its arguments and its environment. */
#pragma once

#include "agent/runner/program_init.h"

/* Gives the ends to read of its stdout and stderr. A job with no files gets all but the process.
 * ERR_UNIT means that the executable is at fault. */
bool launch_program(const struct init_setup *setup, pid_t *pid, int *stdout_fd, int *stderr_fd,
                    struct error *err);
