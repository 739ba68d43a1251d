/* Times every launch of a runner, for tests/bench/science.py. Built as libcuda.so.1 and linked to
 * the real driver, it passes all calls on, and puts a pair of the GPU's events around each launch.
 * The totals go in the file TOTALS_PATH, which is mapped before the runner confines itself. */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef TOTALS_PATH
#define TOTALS_PATH "totals"
#endif

/* More than a runner has in flight, so that timing a launch never waits for it. */
#define RING 1024

/* The driver's calls. Its handles are pointers, and 0 is success. */
int cuEventCreate(void **event, unsigned flags);
int cuEventRecord(void *event, void *stream);
int cuEventSynchronize(void *event);
int cuEventElapsedTime(float *ms, void *start, void *end);
int cuStreamSynchronize(void *stream);
int cuLaunchKernel(void *kernel, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                   unsigned bz, unsigned shared_bytes, void *stream, void **args, void **extra);

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

static struct {
    double launches, total_ms, longest_ms;
} * totals;
static pthread_mutex_t totals_lock = PTHREAD_MUTEX_INITIALIZER;

/* Each of a runner's threads has a stream of its own. */
static _Thread_local struct {
    void *begun[RING], *ended[RING];
    unsigned launched, timed;
} ring;

__attribute__((constructor)) static void map_totals(void)
{
    const int fd = open(TOTALS_PATH, O_RDWR | O_CLOEXEC);

    totals = mmap(NULL, sizeof *totals, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (totals == MAP_FAILED)
        abort();
    close(fd);
}

static void time_oldest(void)
{
    const unsigned at = ring.timed++ % RING;
    float ms = 0;

    if (cuEventSynchronize(ring.ended[at]) ||
        cuEventElapsedTime(&ms, ring.begun[at], ring.ended[at]))
        abort();
    pthread_mutex_lock(&totals_lock);
    totals->launches++;
    totals->total_ms += ms;
    if (ms > totals->longest_ms)
        totals->longest_ms = ms;
    pthread_mutex_unlock(&totals_lock);
}

int cuLaunchKernel(void *kernel, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                   unsigned bz, unsigned shared_bytes, void *stream, void **args, void **extra)
{
    __typeof__(cuLaunchKernel) *launch = REAL(cuLaunchKernel);

    if (ring.launched - ring.timed == RING)
        time_oldest();
    const unsigned at = ring.launched++ % RING;
    if (!ring.begun[at] && (cuEventCreate(&ring.begun[at], 0) || cuEventCreate(&ring.ended[at], 0)))
        abort();
    cuEventRecord(ring.begun[at], stream);
    const int result = launch(kernel, gx, gy, gz, bx, by, bz, shared_bytes, stream, args, extra);
    cuEventRecord(ring.ended[at], stream);
    return result;
}

/* Every unit ends with one, as its result is fetched. */
int cuStreamSynchronize(void *stream)
{
    const int result = REAL(cuStreamSynchronize)(stream);

    while (result == 0 && ring.timed != ring.launched)
        time_oldest();
    return result;
}
