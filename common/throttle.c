#include "common/throttle.h"

#define SECOND_NS INT64_C(1000000000)
/* Short turns, so that no connection is silent for long however many share the limit. */
#define TURNS_PER_SECOND 8
/* Unused time that can be made up for: enough for the gap between two requests. */
#define SAVED_NS (SECOND_NS / 4)
/* Keeps the arithmetic within 64 bits. */
#define MOST_BYTES_PER_SECOND (16 * GIB)

void throttle_set(struct throttle *throttle, int64_t bytes_per_second)
{
    const int64_t limit = LESSER(GREATER(bytes_per_second, 0), MOST_BYTES_PER_SECOND);

    if (atomic_exchange(&throttle->bytes_per_second, limit) != limit)
        throttle->booked_until_ns = 0;
}

int64_t throttle_get(const struct throttle *throttle)
{
    return throttle ? throttle->bytes_per_second : 0;
}

struct throttle_turn throttle_book(struct throttle *throttle, int64_t want_bytes, int64_t now_ns)
{
    const int64_t limit = throttle_get(throttle);
    struct throttle_turn turn = {want_bytes, now_ns, limit};

    if (!limit)
        return turn;
    turn.size_bytes = LESSER(want_bytes, GREATER(limit / TURNS_PER_SECOND, 1));
    const int64_t cost_ns = (turn.size_bytes * SECOND_NS + limit - 1) / limit;
    int64_t before_ns = throttle->booked_until_ns;
    do
        turn.at_ns = GREATER(before_ns, now_ns - SAVED_NS) + cost_ns;
    while (!atomic_compare_exchange_weak(&throttle->booked_until_ns, &before_ns, turn.at_ns));
    return turn;
}
