/* Runs the threads of one CUDA block on one CPU thread.
 *
 * Warps take turns, and within its turn so do a warp's threads, each to its end, to a barrier or to
 * a warp operation. There, the part of the stack that the thread is using is copied aside, and it
 * is copied back when the thread may go on. So a kernel that never waits is a plain loop, and one
 * that does needs a few hundred bytes a thread rather than a stack for each. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <utility>

#include "lull_variant.h"
#include "lull_vectors.h"

static thread_local uint3 threadIdx, blockIdx;
static thread_local dim3 blockDim, gridDim;

namespace lull
{

constexpr unsigned max_block_threads = 1024, warp_lanes = 32;
/* The runner's limit, and what is watched past the end of a launch's share of it. */
constexpr size_t max_shared_bytes = 1 << 20, shared_guard_bytes = 4096;

struct parked_thread {
    void *jump[5];
    char *stack;
    size_t stack_bytes, room_bytes;
};

/* A lane's part in a warp operation. */
struct request {
    const char *operation; /* its name, at one address for each */
    unsigned mask;         /* the lanes to wait for; 0 for none, as in __activemask */
    uint64_t value;
};

/* The warp whose turn it is. Each set has a bit for each lane. */
struct warp_state {
    unsigned first; /* its first thread */
    unsigned to_start, to_resume, waiting;
    request requests[warp_lanes];
    /* What the operations that have just ended gave. It lasts until their lanes have all run. */
    unsigned groups[warp_lanes];
    uint64_t values[warp_lanes];
};

struct tally {
    unsigned threads, in_favour;
};

struct block_state {
    void *scheduler[5];
    char *stack_top;
    void (*run_threads)(void **args);
    void **args;
    bool is_backwards, has_passed_barrier;
    unsigned threads, warps, turns; /* turns since the last barrier */
    unsigned lane;                  /* that is running */
    warp_state warp;
    unsigned at_barrier[max_block_threads / warp_lanes];
    tally arrived, passed; /* at the next barrier, and the last */
    unsigned char *shared;
    unsigned shared_bytes;
    uint3 indices[max_block_threads];
    parked_thread parked[max_block_threads];
};

static thread_local block_state block;

/* The runner gives the last line that was printed as the reason that the unit failed. */
template <typename... Values>
[[noreturn, gnu::noinline, gnu::cold]] static void fail(const char *format, Values... values)
{
    char reason[256];

    snprintf(reason, sizeof reason, format, values...);
    fflush(stdout);
    fprintf(stderr, "\nin block (%u, %u, %u), %s\n", blockIdx.x, blockIdx.y, blockIdx.z, reason);
    abort();
}

static inline unsigned lowest_lane(unsigned lanes)
{
    return __builtin_ctz(lanes);
}

/* Takes a lane from the set, and makes it the one that is running. */
static inline unsigned take_thread(unsigned &lanes)
{
    block.lane = block.is_backwards ? 31 - __builtin_clz(lanes) : lowest_lane(lanes);
    lanes &= ~(1U << block.lane);
    threadIdx = block.indices[block.warp.first + block.lane];
    return block.warp.first + block.lane;
}

[[noreturn, gnu::noinline]] static void jump_to(void **jump)
{
    __builtin_longjmp(jump, 1);
}

/* These are not inlined so that their frames lie below those that they copy. */
[[noreturn, gnu::noinline]] static void park(parked_thread &thread)
{
    char *bottom = static_cast<char *>(__builtin_frame_address(0));

    thread.stack_bytes = block.stack_top - bottom;
    if (thread.stack_bytes > thread.room_bytes) {
        thread.room_bytes = thread.stack_bytes;
        thread.stack = static_cast<char *>(realloc(thread.stack, thread.room_bytes));
        if (!thread.stack)
            fail("there is no memory for a thread's %zu bytes of stack", thread.stack_bytes);
    }
    memcpy(thread.stack, bottom, thread.stack_bytes);
    jump_to(block.scheduler);
}

[[noreturn, gnu::noinline]] static void restore(parked_thread &thread)
{
    memcpy(block.stack_top - thread.stack_bytes, thread.stack, thread.stack_bytes);
    jump_to(thread.jump);
}

[[noreturn, gnu::noinline]] static void resume(parked_thread &thread)
{
    void *clearance = __builtin_alloca(thread.stack_bytes + 256);

    asm volatile("" : : "r"(clearance) : "memory");
    restore(thread);
}

[[gnu::noinline, maybe_unused]] static void wait_for_turn()
{
    parked_thread &thread = block.parked[block.warp.first + block.lane];

    if (!__builtin_setjmp(thread.jump))
        park(thread);
    asm volatile("" : : : "memory");
}

/* Waits for every thread of the block that has not ended. */
static inline tally barrier(bool is_in_favour)
{
    block.at_barrier[block.warp.first / warp_lanes] |= 1U << block.lane;
    block.arrived.threads++;
    block.arrived.in_favour += is_in_favour;
    wait_for_turn();
    return block.passed;
}

/* Waits for the lanes of the mask that have not ended, and returns them. */
static inline unsigned meet(const char *operation, unsigned mask, uint64_t value)
{
    block.warp.requests[block.lane] = {operation, mask, value};
    block.warp.waiting |= 1U << block.lane;
    wait_for_turn();
    return block.warp.groups[block.lane];
}

static unsigned lanes_asking_as(const warp_state &warp, const request &one)
{
    unsigned group = 0;

    for (unsigned lanes = warp.waiting; lanes; lanes &= lanes - 1) {
        const request &other = warp.requests[lowest_lane(lanes)];

        if (other.operation == one.operation && other.mask == one.mask &&
            (one.mask || other.value == one.value))
            group |= 1U << lowest_lane(lanes);
    }
    return group;
}

static void release(warp_state &warp, unsigned group)
{
    warp.to_resume |= group;
    for (unsigned lanes = group; lanes; lanes &= lanes - 1) {
        warp.groups[lowest_lane(lanes)] = group;
        warp.values[lowest_lane(lanes)] = warp.requests[lowest_lane(lanes)].value;
    }
}

[[noreturn]] static void fail_in_deadlock(const warp_state &warp, unsigned alive)
{
    const request &stuck = warp.requests[lowest_lane(warp.waiting)];
    const unsigned lane = lowest_lane(stuck.mask & alive & ~lanes_asking_as(warp, stuck));
    const bool is_at_barrier = !(warp.waiting >> lane & 1);

    fail("a warp is deadlocked: thread %u waits in %s with the mask 0x%08x for thread %u, which "
         "waits in %s%s",
         warp.first + lowest_lane(warp.waiting), stuck.operation, stuck.mask, warp.first + lane,
         is_at_barrier ? "__syncthreads" : warp.requests[lane].operation,
         !is_at_barrier && warp.requests[lane].mask != stuck.mask ? " with another mask" : "");
}

/* No lane can run, so those that wait nowhere have ended. */
[[gnu::noinline]] static void settle(warp_state &warp)
{
    const unsigned alive = warp.waiting | block.at_barrier[warp.first / warp_lanes];
    const request *earliest = nullptr;

    for (unsigned left = warp.waiting; left;) {
        const request &one = warp.requests[lowest_lane(left)];
        const unsigned group = lanes_asking_as(warp, one);

        if (!one.mask && (!earliest || one.value < earliest->value))
            earliest = &one;
        if (one.mask && group == (one.mask & alive))
            release(warp, group);
        left &= ~group;
    }
    /* __activemask goes last, and from the top of the source, so that lanes come together again. */
    if (!warp.to_resume && earliest)
        release(warp, lanes_asking_as(warp, *earliest));
    if (!warp.to_resume)
        fail_in_deadlock(warp, alive);
    warp.waiting &= ~warp.to_resume;
}

/* Returns false once every thread has ended. */
static inline bool begin_turn()
{
    if (block.turns == block.warps) {
        if (!block.arrived.threads)
            return false;
        block.passed = std::exchange(block.arrived, {});
        block.has_passed_barrier = true;
        block.turns = 0;
    }
    const unsigned number = block.is_backwards ? block.warps - ++block.turns : block.turns++;
    const unsigned lanes = block.threads - number * warp_lanes;

    block.warp.first = number * warp_lanes;
    if (block.has_passed_barrier)
        block.warp.to_resume = std::exchange(block.at_barrier[number], 0);
    else
        block.warp.to_start = lanes < warp_lanes ? (1U << lanes) - 1 : ~0U;
    return true;
}

[[noreturn, gnu::noinline]] static void start_threads()
{
    block.stack_top = static_cast<char *>(__builtin_frame_address(0));
    block.run_threads(block.args);
    jump_to(block.scheduler);
}

[[gnu::noinline]] static void schedule()
{
    __builtin_setjmp(block.scheduler);
    asm volatile("" : : : "memory");
    do {
        if (block.warp.to_start)
            start_threads();
        if (!block.warp.to_resume && block.warp.waiting)
            settle(block.warp);
        if (block.warp.to_resume)
            resume(block.parked[take_thread(block.warp.to_resume)]);
    } while (begin_turn());
}

/* All ones is a NaN, so that reading what no thread has written shows. */
[[gnu::noinline]] static void prepare_shared()
{
    if (!block.shared)
        block.shared = static_cast<unsigned char *>(
            aligned_alloc(shared_guard_bytes, max_shared_bytes + shared_guard_bytes));
    if (!block.shared)
        fail("there is no memory for %u bytes of shared memory", block.shared_bytes);
    memset(block.shared, 0xff, block.shared_bytes);
    memset(block.shared + block.shared_bytes, 0xfb, shared_guard_bytes);
}

static void check_shared()
{
    const unsigned char *guard = block.shared + block.shared_bytes;

    if (guard[0] != 0xfb || memcmp(guard, guard + 1, shared_guard_bytes - 1) != 0)
        fail("a kernel wrote past its %u bytes of dynamic shared memory: raise \"shared\" in the "
             "plan",
             block.shared_bytes);
}

/* What each `extern __shared__` array is bound to. Its address is fixed for a CPU thread. */
struct dynamic_shared {
    template <typename Array>
    operator Array &() const
    {
        if (!block.shared)
            prepare_shared();
        return *reinterpret_cast<Array *>(block.shared);
    }
};

static void set_shape(const unsigned size[3])
{
    if (block.threads && blockDim.x == size[0] && blockDim.y == size[1] && blockDim.z == size[2])
        return;
    blockDim = dim3(size[0], size[1], size[2]);
    block.threads = size[0] * size[1] * size[2];
    block.warps = (block.threads + warp_lanes - 1) / warp_lanes;
    for (unsigned i = 0; i < block.threads; i++)
        block.indices[i] = {i % size[0], i / size[0] % size[1], i / size[0] / size[1]};
}

[[gnu::noinline, maybe_unused]] static void run(void (*run_threads)(void **args),
                                                const lull_launch *launch, uint64_t number)
{
    set_shape(launch->block);
    gridDim = dim3(launch->grid[0], launch->grid[1], launch->grid[2]);
    blockIdx = {unsigned(number % gridDim.x), unsigned(number / gridDim.x % gridDim.y),
                unsigned(number / gridDim.x / gridDim.y)};
    block.run_threads = run_threads;
    block.args = launch->args;
    block.shared_bytes = launch->shared_bytes;
    block.has_passed_barrier = false;
    block.turns = 0;
    if (block.shared)
        prepare_shared();
    schedule();
    if (block.shared)
        check_shared();
}

template <typename... Parameters, size_t... place>
inline void call(void (*kernel)(Parameters...), [[maybe_unused]] void **args,
                 std::index_sequence<place...>)
{
    kernel(*static_cast<Parameters *>(args[place])...);
}

template <typename... Parameters>
constexpr auto places_of(void (*)(Parameters...))
{
    return std::index_sequence_for<Parameters...>();
}

template <auto kernel>
void run_threads(void **args)
{
    while (block.warp.to_start) {
        take_thread(block.warp.to_start);
        call(kernel, args, places_of(kernel));
    }
}

template <auto kernel>
void run_block(const lull_launch *launch, unsigned long long number)
{
    run(run_threads<kernel>, launch, number);
}

} // namespace lull

extern "C" [[gnu::visibility("default")]] void
lull_run_backwards(lull_block_function *kernel, const lull_launch *launch, unsigned long long block)
{
    lull::block.is_backwards = true;
    kernel(launch, block);
    lull::block.is_backwards = false;
}
