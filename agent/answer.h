/* The running agent's answers on its control socket. */
#pragma once

#include "agent/os/control.h"
#include "agent/work/agent.h"

/* Its context is the agent. */
control_handler answer_request;
/* Starts the projects that are new, and updates the rest. *needs_restart says that one of them is
 * running with another link. */
bool answer_adopt_projects(struct agent *agent, bool *needs_restart, struct error *err);
