/* The agent's state, as `lull-agent status --json` prints it. */
#pragma once

#include "agent/work/agent.h"

/* Needs the lock. */
json_t *describe_agent(struct agent *agent);
/* For an agent that is not running. */
bool describe_folder(const char *folder, json_t **status, struct error *err);
