/* What the stand-in driver's libraries share with each other and with tests/harness/standin.py,
 * which mirrors these structures: the file "state" beside them. It has no lock, so a process that
 * is stopped or killed at any moment holds up no other. */
#pragma once

#include <pthread.h>

#include "common/base.h"

#define STATE_MAX_GPUS 32
#define STATE_MAX_HOLDERS 64
#define STATE_MAX_OTHERS 129
#define STATE_MAX_APPS 8
#define STATE_TEXT_BYTES 96
#define STATE_MARKS 128
#define STATE_TICK_MS 10
#define STATE_SECOND_NS INT64_C(1000000000)

enum driver_state {
    DRIVER_WORKING,
    DRIVER_ABSENT,
    DRIVER_HANGING
};

/* A real process's context. One of its threads holds the robust mutex for life, so the kernel
 * itself records the death, and a confined process can see it without a system call. */
struct holder {
    union {
        pthread_mutex_t life;
        char room[64];
    };
    _Atomic int64_t pid, allocated_bytes, running, launched_ns;
};

/* Somebody else's process. The place is free while the pid is 0. */
struct other {
    _Atomic int64_t pid, graphics, memory_bytes, sm, encoder, decoder;
};

struct gpu {
    char uuid[STATE_TEXT_BYTES], name[STATE_TEXT_BYTES];
    _Atomic int64_t arch, memory_bytes, present, place, losses, broken, launch_us,
        most_side_by_side;
    _Atomic double celsius, celsius_slope, watts, watts_slope;
    struct other others[STATE_MAX_OTHERS];

    /* The libraries write the rest. */
    _Atomic int64_t launches, self_tests, most_at_once, busy_ns, counted_until_ns, claims;
    struct {
        _Atomic int64_t at_ns, busy_ns;
    } marks[STATE_MARKS];
    struct holder holders[STATE_MAX_HOLDERS];
};

struct state {
    _Atomic int64_t driver, driver_version, losses, sleeps, nvml_missing,
        process_utilization_unsupported, pid_offset, app_count;
    char apps[STATE_MAX_APPS][STATE_TEXT_BYTES];
    struct gpu gpus[STATE_MAX_GPUS];
};

extern struct state *state;
extern char state_folder[];

/* Blocks while the driver hangs. Returns whether it is then there. */
bool state_await_driver(void);
/* Makes the calling thread, which must never end, a holder. NULL if there are too many. */
struct holder *state_hold(struct gpu *gpu);
bool state_is_alive(const struct holder *holder);
int64_t state_running(const struct gpu *gpu);
int64_t state_free_bytes(const struct gpu *gpu);
/* Brings busy_ns up to now. Call before a holder's `running` changes, and at every tick. */
void state_count_time(struct gpu *gpu);
/* The share of the last second in which a launch was running, from 0 to 1. */
double state_busy_share(const struct gpu *gpu);
