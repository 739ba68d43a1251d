/* Runs the threads of one CUDA block on one CPU thread.
 *
 * Threads run one after another, each to its end or to a barrier. At a barrier, the part of the
 * stack that the thread is using is copied aside, and it is copied back when the thread's turn
 * comes again. So a kernel with no barrier is a plain loop, and one with barriers needs a few
 * hundred bytes a thread rather than a stack for each. */
#pragma once

#include <stdlib.h>
#include <string.h>
#include <utility>

#include "lull_variant.h"

struct uint3 {
    unsigned x, y, z;
};

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z)
    {
    }
};

static thread_local uint3 threadIdx, blockIdx;
static thread_local dim3 blockDim, gridDim;

namespace lull
{

constexpr unsigned max_block_threads = 1024;

struct parked_thread {
    void *jump[5];
    uint3 index;
    char *stack;
    size_t stack_bytes, room_bytes;
};

struct block_state {
    void *scheduler[5];
    char *stack_top;
    void (*run_threads)(void **args);
    void **args;
    uint3 next; /* the next thread to start; z is blockDim.z when all have */
    /* parked[0, waiting) have reached the next barrier; parked[resumed, released) are still to
     * leave the last one. */
    unsigned waiting, resumed, released;
    parked_thread parked[max_block_threads];
};

static thread_local block_state block;

[[noreturn, gnu::noinline]] static void jump_to(void **jump)
{
    __builtin_longjmp(jump, 1);
}

/* These are not inlined so that their frames lie below those that they copy. */
[[noreturn, gnu::noinline]] static void park(parked_thread &thread)
{
    char *bottom = static_cast<char *>(__builtin_frame_address(0));

    thread.index = threadIdx;
    thread.stack_bytes = block.stack_top - bottom;
    if (thread.stack_bytes > thread.room_bytes) {
        thread.room_bytes = thread.stack_bytes;
        thread.stack = static_cast<char *>(realloc(thread.stack, thread.room_bytes));
        if (!thread.stack)
            abort();
    }
    memcpy(thread.stack, bottom, thread.stack_bytes);
    jump_to(block.scheduler);
}

[[noreturn, gnu::noinline]] static void restore(parked_thread &thread)
{
    memcpy(block.stack_top - thread.stack_bytes, thread.stack, thread.stack_bytes);
    threadIdx = thread.index;
    jump_to(thread.jump);
}

[[noreturn, gnu::noinline]] static void resume(parked_thread &thread)
{
    void *clearance = __builtin_alloca(thread.stack_bytes + 256);

    asm volatile("" : : "r"(clearance) : "memory");
    restore(thread);
}

[[gnu::noinline, maybe_unused]] static void barrier()
{
    parked_thread &thread = block.parked[block.waiting++];

    if (!__builtin_setjmp(thread.jump))
        park(thread);
    asm volatile("" : : : "memory");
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
    if (block.next.z < blockDim.z)
        start_threads();
    if (block.resumed == block.released) {
        block.released = std::exchange(block.waiting, 0);
        block.resumed = 0;
    }
    if (block.resumed < block.released)
        resume(block.parked[block.resumed++]);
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
    uint3 &next = block.next;

    while (next.z < blockDim.z) {
        threadIdx = next;
        if (++next.x == blockDim.x) {
            next.x = 0;
            next.y = (next.y + 1) % blockDim.y;
            next.z += next.y == 0;
        }
        call(kernel, args, places_of(kernel));
    }
}

template <auto kernel>
void run_block(const lull_launch *launch, unsigned long long number)
{
    gridDim = dim3(launch->grid[0], launch->grid[1], launch->grid[2]);
    blockDim = dim3(launch->block[0], launch->block[1], launch->block[2]);
    blockIdx = {unsigned(number % gridDim.x), unsigned(number / gridDim.x % gridDim.y),
                unsigned(number / gridDim.x / gridDim.y)};
    block.run_threads = run_threads<kernel>;
    block.args = launch->args;
    block.next = {0, 0, 0};
    block.waiting = block.resumed = block.released = 0;
    schedule();
}

} // namespace lull
