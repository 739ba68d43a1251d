/* How fast each caller has been asking, in a table of a fixed size. */
#pragma once

#include "common/base.h"

struct rates;

/* So many in a period, which may all come at once. A count of 0 is no limit. */
struct pace {
    int64_t count, period_seconds;
};

/* Free it with free(). */
struct rates *rates_new(void);
/* Counts a request and returns 0; or, if it is one too many, returns the nanoseconds until it would
 * not be. From any thread. */
int64_t rates_take(struct rates *rates, struct pace pace, uint64_t caller, int64_t now_ns);
