/* Barriers, and a warp's shuffles, votes, matches and reductions. */
#pragma once

#include <type_traits>

#include "lull_block.h"

constexpr int warpSize = lull::warp_lanes;

namespace lull
{

template <typename To, typename From>
inline To bits_as(From from)
{
    To to{};

    memcpy(&to, &from, sizeof from < sizeof to ? sizeof from : sizeof to);
    return to;
}

/* CUDA has these operations for int and the wider numbers, to which others are promoted. */
template <typename T, typename Promoted = decltype(+std::declval<T>())>
using lane_value =
    std::enable_if_t<std::is_arithmetic<Promoted>::value && sizeof(Promoted) <= 8, Promoted>;

/* Lanes meet only in the same operation, which they know by the address of its name. */
#define LULL_OPERATION(name) inline constexpr char name##_name[] = "__" #name
LULL_OPERATION(syncwarp);
LULL_OPERATION(activemask);
LULL_OPERATION(shfl_sync);
LULL_OPERATION(shfl_up_sync);
LULL_OPERATION(shfl_down_sync);
LULL_OPERATION(shfl_xor_sync);
LULL_OPERATION(ballot_sync);
LULL_OPERATION(all_sync);
LULL_OPERATION(any_sync);
LULL_OPERATION(uni_sync);
LULL_OPERATION(match_any_sync);
LULL_OPERATION(match_all_sync);

static inline unsigned join(const char *operation, unsigned mask, uint64_t value)
{
    if (!(mask >> block.lane & 1))
        fail("thread %u called %s with the mask 0x%08x, which leaves out its own lane",
             block.warp.first + block.lane, operation, mask);
    return meet(operation, mask, value);
}

/* What a lane that takes no part holds is undefined, and sound code reads it only to discard it.
 * This differs between runners, as addresses do, so that a result that uses it finds no agreement.
 * As a real it is a NaN. */
static inline uint64_t undefined_bits()
{
    static char in_the_library; /* which moves even where the heap does not */

    return uintptr_t(&in_the_library) * 0x9e3779b97f4a7c15 >> 8 | 0x7ff800007fc00000;
}

static inline unsigned segment_mask(int width)
{
    if (width < 1 || width > warpSize || width & (width - 1))
        fail("a shuffle's width is %d, but must be 1, 2, 4, 8, 16 or 32", width);
    return unsigned(width - 1);
}

template <typename T>
inline T shuffle(const char *operation, unsigned mask, T value, unsigned source)
{
    const unsigned group = join(operation, mask, bits_as<uint64_t>(value));

    return bits_as<T>(group >> source & 1 ? block.warp.values[source] : undefined_bits());
}

static inline unsigned lanes_holding(unsigned group, uint64_t value)
{
    unsigned found = 0;

    for (unsigned lane = 0; lane < warp_lanes; lane++)
        found |= unsigned(block.warp.values[lane] == value) << lane;
    return found & group;
}

template <typename T, typename Combine>
inline T reduce(const char *operation, unsigned mask, T value, Combine combine)
{
    unsigned lanes = join(operation, mask, bits_as<uint64_t>(value));

    for (lanes &= ~(1U << block.lane); lanes; lanes &= lanes - 1)
        value = combine(value, bits_as<T>(block.warp.values[lowest_lane(lanes)]));
    return value;
}

} // namespace lull

/* NOLINTBEGIN(bugprone-reserved-identifier): the names are CUDA's. */
inline void __syncthreads()
{
    lull::barrier(false);
}

inline int __syncthreads_count(int predicate)
{
    return int(lull::barrier(predicate).in_favour);
}

inline int __syncthreads_and(int predicate)
{
    const lull::tally tally = lull::barrier(predicate);

    return tally.in_favour == tally.threads;
}

inline int __syncthreads_or(int predicate)
{
    return __syncthreads_count(predicate) > 0;
}

inline void __syncwarp(unsigned mask = ~0U)
{
    lull::join(lull::syncwarp_name, mask, 0);
}

inline unsigned __activemask(unsigned line = __builtin_LINE())
{
    return lull::meet(lull::activemask_name, 0, line);
}

template <typename T, typename V = lull::lane_value<T>>
inline V __shfl_sync(unsigned mask, T value, int source, int width = warpSize)
{
    const unsigned within = lull::segment_mask(width);

    return lull::shuffle<V>(lull::shfl_sync_name, mask, value,
                            (lull::block.lane & ~within) | (source & within));
}

/* As the hardware does, these three read only five bits of the distance. */
template <typename T, typename V = lull::lane_value<T>>
inline V __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = warpSize)
{
    const unsigned lane = lull::block.lane, within = lull::segment_mask(width);

    delta &= 31;
    return lull::shuffle<V>(lull::shfl_up_sync_name, mask, value,
                            delta <= (lane & within) ? lane - delta : lane);
}

template <typename T, typename V = lull::lane_value<T>>
inline V __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = warpSize)
{
    const unsigned lane = lull::block.lane, source = lane + (delta & 31);

    return lull::shuffle<V>(lull::shfl_down_sync_name, mask, value,
                            source <= (lane | lull::segment_mask(width)) ? source : lane);
}

template <typename T, typename V = lull::lane_value<T>>
inline V __shfl_xor_sync(unsigned mask, T value, int flipped, int width = warpSize)
{
    const unsigned lane = lull::block.lane, source = lane ^ (flipped & 31);

    return lull::shuffle<V>(lull::shfl_xor_sync_name, mask, value,
                            source <= (lane | lull::segment_mask(width)) ? source : lane);
}

inline unsigned __ballot_sync(unsigned mask, int predicate)
{
    return lull::lanes_holding(lull::join(lull::ballot_sync_name, mask, !!predicate), 1);
}

inline int __all_sync(unsigned mask, int predicate)
{
    return !lull::lanes_holding(lull::join(lull::all_sync_name, mask, !!predicate), 0);
}

inline int __any_sync(unsigned mask, int predicate)
{
    return !!lull::lanes_holding(lull::join(lull::any_sync_name, mask, !!predicate), 1);
}

inline int __uni_sync(unsigned mask, int predicate)
{
    return !lull::lanes_holding(lull::join(lull::uni_sync_name, mask, !!predicate), !predicate);
}

template <typename T, typename V = lull::lane_value<T>>
inline unsigned __match_any_sync(unsigned mask, T value)
{
    const auto bits = lull::bits_as<uint64_t, V>(value);

    return lull::lanes_holding(lull::join(lull::match_any_sync_name, mask, bits), bits);
}

template <typename T, typename V = lull::lane_value<T>>
inline unsigned __match_all_sync(unsigned mask, T value, int *are_equal)
{
    const auto bits = lull::bits_as<uint64_t, V>(value);
    const unsigned group = lull::join(lull::match_all_sync_name, mask, bits);

    *are_equal = lull::lanes_holding(group, bits) == group;
    return *are_equal ? group : 0;
}

#define LULL_REDUCTION(name, Result, combined)                                                     \
    namespace lull                                                                                 \
    {                                                                                              \
    LULL_OPERATION(name);                                                                          \
    }                                                                                              \
    template <typename T, typename V = lull::lane_value<T>>                                        \
    inline Result __##name(unsigned mask, T value)                                                 \
    {                                                                                              \
        static_assert(std::is_integral<V>::value && sizeof(V) == 4, "it takes 32-bit integers");   \
        return lull::reduce<V>(lull::name##_name, mask, value, [](V a, V b) { return combined; }); \
    }

LULL_REDUCTION(reduce_add_sync, V, (a + b))
LULL_REDUCTION(reduce_min_sync, V, (a < b ? a : b))
LULL_REDUCTION(reduce_max_sync, V, (a > b ? a : b))
LULL_REDUCTION(reduce_and_sync, unsigned, (a & b))
LULL_REDUCTION(reduce_or_sync, unsigned, (a | b))
LULL_REDUCTION(reduce_xor_sync, unsigned, (a ^ b))
#undef LULL_REDUCTION
#undef LULL_OPERATION
/* NOLINTEND(bugprone-reserved-identifier) */
