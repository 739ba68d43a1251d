/* The threads that share out a launch's blocks on the CPU. There is one pool in a process. */
#pragma once

#include <pthread.h>

#include "common/error.h"
#include "kernels/include/lull_variant.h"

#define CPU_POOL_STACK_BYTES (8 * MIB)

/* Returns once all are running, so that they need no system call that confinement forbids. */
bool cpu_pool_start(int threads, struct error *err);
/* Once: has the first of them run this. It alone may call cpu_pool_run. */
pthread_t cpu_pool_lead(void *(*run)(void *context), void *context);
/* `run_backwards` is the variant's, or NULL. */
void cpu_pool_offer_backwards(lull_backwards_function *run_backwards);
/* From now on blocks go in the opposite order, and so do their threads if that is on offer. */
void cpu_pool_set_backwards(bool is_backwards);
/* Returns when every block has run. */
void cpu_pool_run(lull_block_function *kernel, const struct lull_launch *launch);
