/* A process with all that descend from it. */
#pragma once

#include <sys/types.h>

#include "common/base.h"

/* Their CPU time, with that of the children that they have reaped. This reads all of /proc. */
int64_t family_cpu_ms(pid_t head);
