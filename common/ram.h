/* How much of the host's memory this process may count on. */
#pragma once

#include "common/base.h"

/* Half of the machine's, or of the tightest limit of our cgroups. The other half is the owner's. */
int64_t ram_offered_bytes(void);
/* The tightest limit, in version 1 or 2, or INT64_MAX. `root` goes before /proc and /sys. */
int64_t ram_cgroup_limit_bytes(const char *root);
