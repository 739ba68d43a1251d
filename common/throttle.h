/* A limit on bytes per second that threads share. {0} is no limit, and needs no setting up.
 * Each thread books a short turn and waits for it, so all are served in the order they came. */
#pragma once

#include <stdatomic.h>

#include "common/base.h"

struct throttle {
    _Atomic int64_t bytes_per_second;
    _Atomic int64_t booked_until_ns; /* on the callers' monotonic clock */
};

struct throttle_turn {
    int64_t size_bytes;       /* that may be moved, */
    int64_t at_ns;            /* at this time, */
    int64_t bytes_per_second; /* unless the limit is no longer this: then book again */
};

/* From any thread, at any time. 0 is no limit. */
void throttle_set(struct throttle *throttle, int64_t bytes_per_second);
/* These two take NULL as no limit. */
int64_t throttle_get(const struct throttle *throttle);
/* Gives at least one of the bytes that are wanted, if any are. */
struct throttle_turn throttle_book(struct throttle *throttle, int64_t want_bytes, int64_t now_ns);
