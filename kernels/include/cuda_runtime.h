/* The part of CUDA C++ that an app may use and still get a CPU variant. `lull build` includes this
 * before the app's sources when it compiles them for the CPU; nvcc never sees it. Whatever is
 * missing here fails to compile, and the bundle is then made for GPUs only. What no macro can
 * express, such as __shared__ and <<<...>>>, is left to workunits/cpu_source.c. */
#pragma once

#include <assert.h>
#include <limits.h>
#include <time.h>

#include "lull_atomics.h"
#include "lull_host.h"
#include "lull_integers.h"
#include "lull_maths.h"
#include "lull_warp.h"

#define LULL_CPU 1

/* NOLINTBEGIN(bugprone-reserved-identifier): the names are CUDA's. */
/* So that the variant takes the branches that a GPU does. */
#define __CUDACC__ 1
#define __CUDA_ARCH__ 750
#define __global__
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __shared__ __shared__
/* It would let the compiler think that no other thread writes during a barrier. */
#define __restrict__
#define __restrict
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __maxnreg__(count)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_assume(condition) ((void)0)

[[noreturn]] inline void __trap()
{
    lull::fail("thread %u called __trap", lull::block.warp.first + lull::block.lane);
}

inline void __nanosleep(unsigned)
{
}
/* NOLINTEND(bugprone-reserved-identifier) */
