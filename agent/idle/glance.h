/* One look at all of the machine's idle sources, for when no agent is running to ask. */
#pragma once

#include "agent/idle/host_policy.h"

/* Takes about a second. No desktop reports to it. */
void glance_at_host(const char *folder, const struct agent_settings *settings,
                    struct finding findings[HOST_SOURCES]);
