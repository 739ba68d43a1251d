/* How long to wait before trying again. Start from {0}, and go back to it on success. */
#pragma once

#include "common/base.h"

#define BACKOFF_LONGEST_MS INT64_C(60000)

struct backoff {
    int failures;
    int64_t until_ms; /* on the caller's monotonic clock */
};

/* Doubles from a quarter of a second up to `longest_ms`. `random` shortens the wait by up to half,
 * so that a fleet does not come back all at once. */
struct backoff backoff_after_failure(struct backoff before, int64_t now_ms, int64_t longest_ms,
                                     uint32_t random);
