/* Time. Timers use the monotonic clock; the wall clock is only for showing and recording. */
#pragma once

#include <pthread.h>

#include "common/text.h"

int64_t clock_monotonic_ms(void);
int64_t clock_monotonic_ns(void);
/* Like the monotonic clock, but it also runs while the machine sleeps. */
int64_t clock_boot_ms(void);
/* How long the machine has slept in all. A rise of less than this is only the two clocks' reading.
 */
#define CLOCK_LEAST_SLEEP_MS 1000
int64_t clock_slept_ms(void);
int64_t clock_wall_ms(void);
/* The time-out for poll that ends at a monotonic time, or never for INT64_MAX. */
int clock_timeout_ms(int64_t until_ms);
void clock_sleep_ms(int64_t duration_ms);
/* As 2026-01-31T12:00:00Z. */
struct word clock_format(int64_t wall_ms);

/* A condition variable whose timed waits follow the monotonic clock. */
void clock_init_condition(pthread_cond_t *condition);
/* INT64_MAX is no limit. */
void clock_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t monotonic_ms);
