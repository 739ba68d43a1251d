/* The part of CUDA C++ that an app may use and still get a CPU variant. `lull build` includes this
 * before the app's sources when it compiles them for the CPU; nvcc never sees it. Whatever is
 * missing here fails to compile, and the bundle is then made for GPUs only. */
#pragma once

#include <assert.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <type_traits>

#include "lull_block.h"

#define LULL_CPU 1

/* NOLINTBEGIN(bugprone-reserved-identifier): the names are CUDA's. */
/* So that the variant takes the branches that a GPU does. */
#define __CUDA_ARCH__ 750
#define __global__
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
/* A block stays on one CPU thread from start to end. */
#define __shared__ thread_local

constexpr int warpSize = 32;

inline void __syncthreads()
{
    lull::barrier();
}

inline void __threadfence()
{
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

inline void __trap()
{
    abort();
}

template <typename T>
inline T __ldg(const T *address)
{
    return *address;
}

inline int __popc(unsigned bits)
{
    return __builtin_popcount(bits);
}

inline int __popcll(unsigned long long bits)
{
    return __builtin_popcountll(bits);
}

inline int __clz(unsigned bits)
{
    return bits ? __builtin_clz(bits) : 32;
}

inline int __clzll(unsigned long long bits)
{
    return bits ? __builtin_clzll(bits) : 64;
}

inline int __ffs(int bits)
{
    return __builtin_ffs(bits);
}

inline int __ffsll(long long bits)
{
    return __builtin_ffsll(bits);
}

inline unsigned __umulhi(unsigned a, unsigned b)
{
    return unsigned(uint64_t(a) * b >> 32);
}

inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b)
{
    return uint64_t(static_cast<unsigned __int128>(a) * b >> 64);
}
/* NOLINTEND(bugprone-reserved-identifier) */

inline float rsqrtf(float x)
{
    return 1 / sqrtf(x);
}

/* As on the GPU, a NaN loses to a number. */
template <typename A, typename B, typename T = std::common_type_t<A, B>>
inline std::enable_if_t<std::is_arithmetic<T>::value, T> min(A a, B b)
{
    return T(b) < T(a) || a != a ? T(b) : T(a);
}

template <typename A, typename B, typename T = std::common_type_t<A, B>>
inline std::enable_if_t<std::is_arithmetic<T>::value, T> max(A a, B b)
{
    return T(a) < T(b) || a != a ? T(b) : T(a);
}

namespace lull
{

/* Keeps a value's type from taking part in deduction, so that atomicAdd(&unsigned_sum, 1) works. */
template <typename T>
using value_for = std::common_type_t<T>;

template <typename T, typename Change>
inline T atomic_update(T *address, Change change)
{
    T old, updated;

    __atomic_load(address, &old, __ATOMIC_RELAXED);
    do
        updated = change(old);
    while (!__atomic_compare_exchange(address, &old, &updated, true, __ATOMIC_SEQ_CST,
                                      __ATOMIC_RELAXED));
    return old;
}

} // namespace lull

#define LULL_ATOMIC(name, updated)                                                                 \
    template <typename T>                                                                          \
    inline T name(T *address, lull::value_for<T> value)                                            \
    {                                                                                              \
        return lull::atomic_update(address, [=]([[maybe_unused]] T old) -> T { return updated; }); \
    }

LULL_ATOMIC(atomicAdd, (old + value))
LULL_ATOMIC(atomicSub, (old - value))
LULL_ATOMIC(atomicMin, min(old, value))
LULL_ATOMIC(atomicMax, max(old, value))
LULL_ATOMIC(atomicAnd, (old & value))
LULL_ATOMIC(atomicOr, (old | value))
LULL_ATOMIC(atomicXor, (old ^ value))
LULL_ATOMIC(atomicExch, value)
LULL_ATOMIC(atomicInc, (old >= value ? 0 : old + 1))
LULL_ATOMIC(atomicDec, (old == 0 || old > value ? value : old - 1))
#undef LULL_ATOMIC

template <typename T>
inline T atomicCAS(T *address, lull::value_for<T> expected, lull::value_for<T> value)
{
    return lull::atomic_update(address, [=](T old) { return old == expected ? value : old; });
}
