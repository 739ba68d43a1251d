#include "common/backoff.h"

struct backoff backoff_after_failure(struct backoff before, int64_t now_ms, int64_t longest_ms,
                                     uint32_t random)
{
    const int doublings = LESSER(before.failures, 30);
    const int64_t wait_ms = LESSER(INT64_C(250) << doublings, longest_ms);

    return (struct backoff){doublings + 1, now_ms + wait_ms - random % (wait_ms / 2 + 1)};
}
