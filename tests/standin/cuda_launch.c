/* The stand-in's launches, streams and events. */
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#include "common/clock.h"
#include "tests/standin/cuda_parts.h"

#define MAX_BLOCK_THREADS 1024

struct CUevent_st {
    _Atomic int64_t recorded_ns;
};

/* This process's launches start in the order that they came. */
static struct {
    pthread_mutex_t lock;
    pthread_cond_t moved;
    uint64_t tickets, started;
} queue = {.lock = PTHREAD_MUTEX_INITIALIZER};

__attribute__((constructor)) static void prepare_queue(void)
{
    clock_init_condition(&queue.moved);
}

static bool take_place(struct gpu *gpu, struct holder *holder)
{
    int64_t most = gpu->most_at_once;

    if (state_running(gpu) >= gpu->most_side_by_side)
        return false;
    state_count_time(gpu);
    holder->running++;
    /* Another process may have taken the same place. */
    const int64_t running = state_running(gpu);
    if (running > gpu->most_side_by_side) {
        holder->running--;
        return false;
    }
    while (most < running && !atomic_compare_exchange_weak(&gpu->most_at_once, &most, running))
        continue;
    return true;
}

static void begin_launch(struct gpu *gpu, struct holder *holder)
{
    pthread_mutex_lock(&queue.lock);
    const uint64_t ticket = queue.tickets++;
    /* Other processes and the harness make room without a word, hence the deadline. */
    while (ticket != queue.started || !take_place(gpu, holder))
        clock_wait_until(&queue.moved, &queue.lock, clock_monotonic_ms() + STATE_TICK_MS);
    queue.started++;
    pthread_cond_broadcast(&queue.moved);
    pthread_mutex_unlock(&queue.lock);
}

static void end_launch(struct gpu *gpu, struct holder *holder)
{
    pthread_mutex_lock(&queue.lock);
    state_count_time(gpu);
    holder->launched_ns = clock_monotonic_ns();
    holder->running--;
    pthread_cond_broadcast(&queue.moved);
    pthread_mutex_unlock(&queue.lock);
}

/* In short naps, so that a test can hold a launch with a long launch_us and then let it go. */
static void linger(const struct gpu *gpu)
{
    const int64_t began_ns = clock_monotonic_ns();

    while (context_check() == CUDA_SUCCESS) {
        const int64_t left_ns = began_ns + 1000 * gpu->launch_us - clock_monotonic_ns();

        if (left_ns <= 0)
            return;
        nanosleep(&(struct timespec){.tv_nsec = LESSER(left_ns, STATE_TICK_MS * 1000000)}, NULL);
    }
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **args, void **extra)
{
    const struct lull_launch launch = {
        {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, args};
    const double threads = (double)block_x * block_y * block_z;
    lull_block_function *const *kernel = (lull_block_function *const *)function;

    (void)stream;
    TRY(context_check());
    if (!kernel)
        return CUDA_ERROR_INVALID_HANDLE;
    if (extra || !grid_x || !grid_y || !grid_z || threads < 1 || threads > MAX_BLOCK_THREADS)
        return CUDA_ERROR_INVALID_VALUE;
    struct gpu *gpu = context_current->gpu;
    begin_launch(gpu, context_current->holder);
    atomic_fetch_add(kernel == &module_self_test ? &gpu->self_tests : &gpu->launches, 1);
    linger(gpu);
    const CUresult fault =
        gpu->broken ? CUDA_ERROR_ILLEGAL_ADDRESS : fault_run_kernel(*kernel, &launch);
    /* As on a GPU, the launch succeeds and the next call tells. */
    if (fault != CUDA_SUCCESS)
        context_spoil(fault);
    end_launch(gpu, context_current->holder);
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    (void)flags;
    *stream = (CUstream)&queue;
    return context_check();
}

CUresult cuStreamDestroy(CUstream stream)
{
    (void)stream;
    return context_check();
}

CUresult cuStreamSynchronize(CUstream stream)
{
    (void)stream;
    return context_check();
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    (void)flags;
    TRY(context_check());
    *event = calloc(1, sizeof **event);
    return *event ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuEventSynchronize(CUevent event)
{
    TRY(context_check());
    return event ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    (void)stream;
    TRY(cuEventSynchronize(event));
    event->recorded_ns = clock_monotonic_ns();
    return CUDA_SUCCESS;
}

/* The runner asks for this by its old name, which toolkit 13 no longer declares. */
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *ms, CUevent start, CUevent end);

CUresult cuEventElapsedTime(float *ms, CUevent start, CUevent end)
{
    TRY(context_check());
    if (!start || !end || !start->recorded_ns || !end->recorded_ns)
        return CUDA_ERROR_INVALID_HANDLE;
    *ms = (float)(end->recorded_ns - start->recorded_ns) / 1e6F;
    return CUDA_SUCCESS;
}
