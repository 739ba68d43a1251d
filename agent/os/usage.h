/* What the agent takes of the machine. Its CPU time must not be taken for the owner's. */
#pragma once

#include <sys/types.h>

#include "common/base.h"

/* Of this process, and of the children that it has reaped. */
int64_t usage_own_cpu_ms(void);
/* 0 if there is no such process. */
int64_t usage_cpu_ms_of(pid_t pid);
/* Gives back free memory, and unmaps the libraries' code, most of which runs only at the start.
 * What is needed again comes back from the page cache. */
void usage_shed_memory(void);
/* Whether process ids here are the machine's own, as they are not in a container. */
bool usage_sees_all_processes(void);
