/* The agent's state, as `lull-agent status --json` prints it. */
#pragma once

#include "agent/work/agent.h"

/* Takes the lock. */
json_t *describe_agent(struct agent *agent);
json_t *describe_membership(const struct membership *membership, int reports_waiting);
