/* CUDA's atomic functions, fences, and loads and stores with hints for the cache. */
#pragma once

#include "lull_maths.h"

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

/* Here every scope is the whole system. */
#define LULL_SCOPES(name)                                                                          \
    template <typename... Arguments>                                                               \
    inline auto name##_block(Arguments... arguments)                                               \
    {                                                                                              \
        return name(arguments...);                                                                 \
    }                                                                                              \
    template <typename... Arguments>                                                               \
    inline auto name##_system(Arguments... arguments)                                              \
    {                                                                                              \
        return name(arguments...);                                                                 \
    }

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

/* As on a GPU, each element is atomic by itself. */
inline float2 atomicAdd(float2 *address, float2 value)
{
    return {atomicAdd(&address->x, value.x), atomicAdd(&address->y, value.y)};
}

inline float4 atomicAdd(float4 *address, float4 value)
{
    return {atomicAdd(&address->x, value.x), atomicAdd(&address->y, value.y),
            atomicAdd(&address->z, value.z), atomicAdd(&address->w, value.w)};
}

LULL_SCOPES(atomicAdd)
LULL_SCOPES(atomicSub)
LULL_SCOPES(atomicMin)
LULL_SCOPES(atomicMax)
LULL_SCOPES(atomicAnd)
LULL_SCOPES(atomicOr)
LULL_SCOPES(atomicXor)
LULL_SCOPES(atomicExch)
LULL_SCOPES(atomicInc)
LULL_SCOPES(atomicDec)
LULL_SCOPES(atomicCAS)
#undef LULL_SCOPES

/* NOLINTBEGIN(bugprone-reserved-identifier): the names are CUDA's. */
inline void __threadfence()
{
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

#define __threadfence_block __threadfence
#define __threadfence_system __threadfence

template <typename T>
inline T __ldg(const T *address)
{
    return *address;
}

/* These may be used to see what another block has written since. */
template <typename T>
inline T __ldcv(const T *address)
{
    asm volatile("" : : : "memory");
    return *address;
}

template <typename T>
inline void __stwt(T *address, lull::value_for<T> value)
{
    *address = value;
    asm volatile("" : : : "memory");
}

#define __ldca __ldg
#define __ldcs __ldg
#define __ldlu __ldg
#define __ldcg __ldcv
#define __stwb __stwt
#define __stcg __stwt
#define __stcs __stwt
/* NOLINTEND(bugprone-reserved-identifier) */
