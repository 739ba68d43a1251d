#include "agent/runner/cpu_pool.h"

#include <errno.h>
#include <stdatomic.h>

static struct {
    int threads;
    pthread_barrier_t gate;    /* everyone meets here before a launch, and again after it */
    pthread_barrier_t meeting; /* of the leader and whoever started the pool */
    pthread_t leader;
    void *(*run)(void *context);
    void *context;
    lull_block_function *kernel;
    const struct lull_launch *launch;
    uint64_t blocks, stride;
    atomic_uint_fast64_t next;
    bool is_backwards;
    lull_backwards_function *run_backwards;
} pool;

static void run_block(uint64_t number)
{
    const uint64_t block = pool.is_backwards ? pool.blocks - 1 - number : number;

    if (pool.is_backwards && pool.run_backwards)
        pool.run_backwards(pool.kernel, pool.launch, block);
    else
        pool.kernel(pool.launch, block);
}

static void take_blocks(void)
{
    for (uint64_t first; (first = atomic_fetch_add(&pool.next, pool.stride)) < pool.blocks;)
        for (uint64_t block = first; block < LESSER(first + pool.stride, pool.blocks); block++)
            run_block(block);
}

static void *help(void *unused)
{
    pthread_barrier_wait(&pool.gate);
    for (;;) {
        pthread_barrier_wait(&pool.gate);
        take_blocks();
        pthread_barrier_wait(&pool.gate);
    }
    return unused;
}

static void *lead(void *unused)
{
    (void)unused;
    pthread_barrier_wait(&pool.gate);
    pthread_barrier_wait(&pool.meeting);
    pthread_barrier_wait(&pool.meeting);
    return pool.run(pool.context);
}

pthread_t cpu_pool_lead(void *(*run)(void *context), void *context)
{
    pool.run = run;
    pool.context = context;
    pthread_barrier_wait(&pool.meeting);
    return pool.leader;
}

bool cpu_pool_start(int threads, struct error *err)
{
    pthread_attr_t attributes;
    pthread_t thread;

    pool.threads = threads;
    pthread_barrier_init(&pool.gate, NULL, (unsigned)threads);
    pthread_barrier_init(&pool.meeting, NULL, 2);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, CPU_POOL_STACK_BYTES);
    int cause = pthread_create(&pool.leader, &attributes, lead, NULL);
    for (int i = 1; i < threads && !cause; i++)
        cause = pthread_create(&thread, &attributes, help, NULL);
    pthread_attr_destroy(&attributes);
    errno = cause;
    if (cause)
        return error_errno(err, "cannot start %d threads", threads);
    pthread_barrier_wait(&pool.meeting);
    return true;
}

void cpu_pool_offer_backwards(lull_backwards_function *run_backwards)
{
    pool.run_backwards = run_backwards;
}

void cpu_pool_set_backwards(bool is_backwards)
{
    pool.is_backwards = is_backwards;
}

void cpu_pool_run(lull_block_function *kernel, const struct lull_launch *launch)
{
    pool.kernel = kernel;
    pool.launch = launch;
    pool.blocks = (uint64_t)launch->grid[0] * launch->grid[1] * launch->grid[2];
    /* Runs of blocks, short enough to share out evenly. */
    pool.stride = GREATER(pool.blocks / (16 * (uint64_t)pool.threads), 1);
    pool.next = 0;
    const bool shared = pool.threads > 1 && pool.blocks > 1;
    if (shared)
        pthread_barrier_wait(&pool.gate);
    take_blocks();
    if (shared)
        pthread_barrier_wait(&pool.gate);
}
