#include "tests/standin/state.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/clock.h"

struct state *state;
char state_folder[PATH_MAX];

/* On loading, since a confined runner may open no file for writing. */
__attribute__((constructor)) static void map_state(void)
{
    char path[PATH_MAX + sizeof "/state"];
    Dl_info library;

    dladdr(state_folder, &library);
    snprintf(state_folder, sizeof state_folder, "%s", library.dli_fname);
    *strrchr(state_folder, '/') = '\0';
    snprintf(path, sizeof path, "%s/state", state_folder);
    const int fd = open(path, O_RDWR | O_CLOEXEC);
    state = mmap(NULL, sizeof *state, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (state == MAP_FAILED || lseek(fd, 0, SEEK_END) != sizeof *state) {
        fprintf(stderr, "the stand-in driver needs %s, of %zu bytes\n", path, sizeof *state);
        abort();
    }
    close(fd);
}

bool state_await_driver(void)
{
    while (state->driver == DRIVER_HANGING)
        clock_sleep_ms(STATE_TICK_MS);
    return state->driver == DRIVER_WORKING;
}

bool state_is_alive(const struct holder *holder)
{
    return __atomic_load_n(&holder->life.__data.__lock, __ATOMIC_SEQ_CST) & FUTEX_TID_MASK;
}

struct holder *state_hold(struct gpu *gpu)
{
    pthread_mutexattr_t robust;

    pthread_mutexattr_init(&robust);
    pthread_mutexattr_setpshared(&robust, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
    for (int i = 0; i < STATE_MAX_HOLDERS; i++) {
        struct holder *holder = &gpu->holders[gpu->claims++ % STATE_MAX_HOLDERS];

        if (state_is_alive(holder))
            continue;
        holder->pid = getpid();
        holder->allocated_bytes = holder->running = holder->launched_ns = 0;
        pthread_mutex_init(&holder->life, &robust);
        pthread_mutex_lock(&holder->life);
        return holder;
    }
    return NULL;
}

int64_t state_running(const struct gpu *gpu)
{
    int64_t running = 0;

    for (int i = 0; i < STATE_MAX_HOLDERS; i++)
        running += state_is_alive(&gpu->holders[i]) ? gpu->holders[i].running : 0;
    return running;
}

int64_t state_free_bytes(const struct gpu *gpu)
{
    int64_t left = gpu->memory_bytes;

    for (int i = 0; i < STATE_MAX_HOLDERS; i++)
        left -= state_is_alive(&gpu->holders[i]) ? gpu->holders[i].allocated_bytes : 0;
    for (int i = 0; i < STATE_MAX_OTHERS; i++)
        left -= gpu->others[i].pid ? gpu->others[i].memory_bytes : 0;
    return left;
}

void state_count_time(struct gpu *gpu)
{
    int64_t since_ns = gpu->counted_until_ns;
    const bool is_busy = state_running(gpu) > 0;
    const int64_t now_ns = clock_monotonic_ns();
    const int64_t mark = now_ns / 1000000 / STATE_TICK_MS % STATE_MARKS;

    /* Whoever got in between has counted it. */
    if (atomic_compare_exchange_strong(&gpu->counted_until_ns, &since_ns, now_ns) && is_busy)
        gpu->busy_ns += now_ns - since_ns;
    gpu->marks[mark].busy_ns = gpu->busy_ns;
    gpu->marks[mark].at_ns = now_ns;
}

double state_busy_share(const struct gpu *gpu)
{
    const int64_t from_ns = clock_monotonic_ns() - STATE_SECOND_NS, total_ns = gpu->busy_ns;
    int64_t busy_ns = 0;

    for (int i = 0; i < STATE_MARKS; i++)
        if (gpu->marks[i].at_ns >= from_ns)
            busy_ns = GREATER(busy_ns, total_ns - gpu->marks[i].busy_ns);
    return LESSER((double)busy_ns / STATE_SECOND_NS, 1);
}
