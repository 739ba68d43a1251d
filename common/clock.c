#include "common/clock.h"

#include <errno.h>
#include <time.h>

static int64_t read_ns(clockid_t which)
{
    struct timespec now;

    clock_gettime(which, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static struct timespec timespec_from_ms(int64_t ms)
{
    return (struct timespec){.tv_sec = ms / 1000, .tv_nsec = ms % 1000 * 1000000};
}

int64_t clock_monotonic_ns(void)
{
    return read_ns(CLOCK_MONOTONIC);
}

int64_t clock_monotonic_ms(void)
{
    return clock_monotonic_ns() / 1000000;
}

int64_t clock_boot_ms(void)
{
    return read_ns(CLOCK_BOOTTIME) / 1000000;
}

int64_t clock_slept_ms(void)
{
    return clock_boot_ms() - clock_monotonic_ms();
}

int clock_timeout_ms(int64_t until_ms)
{
    const int64_t now_ms = clock_monotonic_ms();

    return until_ms == INT64_MAX ? -1 : (int)LESSER(GREATER(until_ms, now_ms) - now_ms, INT32_MAX);
}

int64_t clock_wall_ms(void)
{
    return read_ns(CLOCK_REALTIME) / 1000000;
}

void clock_sleep_ms(int64_t duration_ms)
{
    struct timespec left = timespec_from_ms(duration_ms);

    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}

struct word clock_format(int64_t wall_ms)
{
    const time_t seconds = wall_ms / 1000;
    struct word word = {{0}};
    struct tm parts;

    if (gmtime_r(&seconds, &parts))
        strftime(word.text, sizeof word.text, "%Y-%m-%dT%H:%M:%SZ", &parts);
    return word;
}

void clock_init_condition(pthread_cond_t *condition)
{
    pthread_condattr_t attributes;

    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

void clock_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t monotonic_ms)
{
    const struct timespec until = timespec_from_ms(monotonic_ms);

    if (monotonic_ms == INT64_MAX)
        pthread_cond_wait(condition, lock);
    else
        pthread_cond_timedwait(condition, lock, &until);
}
