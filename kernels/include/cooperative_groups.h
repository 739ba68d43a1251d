/* The cooperative groups that lie within a block: itself, and tiles of up to a warp. */
#pragma once

#include "lull_warp.h"

namespace cooperative_groups
{

struct thread_block {
    static void sync()
    {
        __syncthreads();
    }

    static unsigned thread_rank()
    {
        return lull::block.warp.first + lull::block.lane;
    }

    static unsigned size()
    {
        return lull::block.threads;
    }

    static unsigned num_threads()
    {
        return size();
    }

    static dim3 group_index()
    {
        return blockIdx;
    }

    static dim3 thread_index()
    {
        return threadIdx;
    }

    static dim3 group_dim()
    {
        return blockDim;
    }

    static dim3 dim_threads()
    {
        return blockDim;
    }
};

template <unsigned lanes, typename Parent = void>
struct thread_block_tile {
    static_assert(lanes && lanes <= 32 && !(lanes & (lanes - 1)), "a tile must fit a warp evenly");
    unsigned parent_threads;

    template <typename Other>
    operator thread_block_tile<lanes, Other>() const
    {
        return {parent_threads};
    }

    static constexpr unsigned size()
    {
        return lanes;
    }

    static constexpr unsigned num_threads()
    {
        return lanes;
    }

    static unsigned thread_rank()
    {
        return lull::block.lane % lanes;
    }

    unsigned meta_group_rank() const
    {
        return thread_block::thread_rank() % parent_threads / lanes;
    }

    unsigned meta_group_size() const
    {
        return (parent_threads + lanes - 1) / lanes;
    }

    static void sync()
    {
        __syncwarp(mask());
    }

    template <typename T>
    static T shfl(T value, int source)
    {
        return __shfl_sync(mask(), value, source, lanes);
    }

    template <typename T>
    static T shfl_up(T value, unsigned delta)
    {
        return __shfl_up_sync(mask(), value, delta, lanes);
    }

    template <typename T>
    static T shfl_down(T value, unsigned delta)
    {
        return __shfl_down_sync(mask(), value, delta, lanes);
    }

    template <typename T>
    static T shfl_xor(T value, unsigned flipped)
    {
        return __shfl_xor_sync(mask(), value, flipped, lanes);
    }

    static unsigned ballot(int predicate)
    {
        return __ballot_sync(mask(), predicate) >> lull::lowest_lane(mask());
    }

    static int any(int predicate)
    {
        return __any_sync(mask(), predicate);
    }

    static int all(int predicate)
    {
        return __all_sync(mask(), predicate);
    }

    static unsigned mask()
    {
        return ~0U >> (32 - lanes) << (lull::block.lane - thread_rank());
    }
};

inline thread_block this_thread_block()
{
    return {};
}

template <unsigned lanes, typename Parent>
inline thread_block_tile<lanes, Parent> tiled_partition(const Parent &parent)
{
    return {parent.size()};
}

template <typename Group>
inline void sync(const Group &group)
{
    group.sync();
}

} // namespace cooperative_groups
