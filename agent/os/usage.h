/* The CPU time that the agent and its runners have used, so that it is not taken for the owner's.
 */
#pragma once

#include <sys/types.h>

#include "common/base.h"

/* Of this process, and of the children that it has reaped. */
int64_t usage_own_cpu_ms(void);
/* 0 if there is no such process. */
int64_t usage_cpu_ms_of(pid_t pid);
