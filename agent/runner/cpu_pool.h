/* The threads that share out a launch's blocks on the CPU. There is one pool in a process. */
#pragma once

#include "common/error.h"
#include "kernels/include/lull_variant.h"

#define CPU_POOL_STACK_BYTES (8 * MIB)

/* The caller counts as one of `threads`. Returns once the others are running, so that they need
 * no system call that confinement forbids. */
bool cpu_pool_start(int threads, struct error *err);
/* Returns when every block has run. */
void cpu_pool_run(lull_block_function *kernel, const struct lull_launch *launch);
