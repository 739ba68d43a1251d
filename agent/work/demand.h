/* How much more work a device should ask for. This does no I/O. */
#pragma once

#include "common/base.h"

/* Start from {ahead_ms, lanes}, and add each task that the device has yet to finish. */
struct demand {
    int64_t ahead_ms; /* what it should hold, */
    int lanes;        /* for each of this many units at once */
    int64_t held_ms;
    int held_count;
};

/* An estimate of 0 means that there is none. */
void demand_add_waiting(struct demand *demand, int64_t estimate_ms);
void demand_add_running(struct demand *demand, int64_t estimate_ms, int64_t elapsed_ms,
                        double fraction);
int64_t demand_want_ms(const struct demand *demand);
int demand_want_tasks(const struct demand *demand);
/* Whether it is short enough of work for that alone to be worth a sync. */
bool demand_is_urgent(const struct demand *demand);
