/* The runner's first thread: it hears the agent, sends the pulse, and leaves at SIGTERM. */
#pragma once

#include "agent/runner/backend.h"

/* Confines the process, and serves until it ends. `width` jobs may run at once at first. */
_Noreturn void service_run(const struct backend_options *options, int width);
