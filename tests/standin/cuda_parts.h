/* What the parts of the stand-in libcuda.so.1 need of each other. Every call does its work before
 * it returns, so streams hold nothing and events hold only a time. */
#pragma once

#include <cuda.h>

#include "kernels/include/lull_variant.h"
#include "tests/standin/state.h"

/* Leaves the calling function with any result but success. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        const CUresult tried = (call);                                                             \
        if (tried != CUDA_SUCCESS)                                                                 \
            return tried;                                                                          \
    } while (0)

struct CUctx_st {
    struct gpu *gpu;
    struct holder *holder;
    int64_t losses, sleeps; /* the counts when it was made */
};

extern _Thread_local CUcontext context_current;
/* Whether this thread has a context, and that context still works. */
CUresult context_check(void);
/* From now on, every context of this process fails with this. */
void context_spoil(CUresult fault);

/* Loads every instance of every app's CPU variant, while files can still be opened. */
void module_preload(void);
bool module_holds(CUdeviceptr address, size_t size);
/* A CUfunction points at a kernel's entry, such as this one. */
extern lull_block_function *const module_self_test;

/* Installs the signal handlers, which a confined runner could not. */
void fault_prepare(void);
/* Runs every block, and returns the fault that ended the kernel, if any. */
CUresult fault_run_kernel(lull_block_function *kernel, const struct lull_launch *launch);
