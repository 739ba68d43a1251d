/* A process with all that descend from it. A program's orphans stay in its runner's family, since
 * the first process of their namespace adopts them. */
#pragma once

#include <sys/types.h>

#include "common/base.h"

/* Their CPU time, with that of the children that they have reaped. This reads all of /proc. */
int64_t family_cpu_ms(pid_t head);
/* False for a process that has gone, so remember the answers. */
bool family_has(pid_t head, int64_t pid);
