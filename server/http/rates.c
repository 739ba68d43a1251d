#include "server/http/rates.h"

#include <pthread.h>

/* A caller that takes over another's slot starts afresh, so nobody pays for a neighbour. */
#define SLOTS 65536
#define SECOND_NS INT64_C(1000000000)
#define AHEAD_NS (2 * SECOND_NS)

struct rates {
    int64_t spacing_ns;
    pthread_mutex_t lock;
    struct slot {
        uint64_t caller;
        int64_t booked_until_ns;
    } slots[SLOTS];
};

struct rates *rates_new(int64_t per_second)
{
    struct rates *rates = memory_new(1, sizeof *rates);

    rates->spacing_ns = per_second ? SECOND_NS / per_second : 0;
    pthread_mutex_init(&rates->lock, NULL);
    return rates;
}

bool rates_allow(struct rates *rates, uint64_t caller, int64_t now_ns)
{
    struct slot *slot = &rates->slots[caller % SLOTS];

    if (!rates->spacing_ns)
        return true;
    pthread_mutex_lock(&rates->lock);
    if (slot->caller != caller || slot->booked_until_ns < now_ns)
        *slot = (struct slot){caller, now_ns};
    const bool is_allowed = slot->booked_until_ns + rates->spacing_ns <= now_ns + AHEAD_NS;
    if (is_allowed)
        slot->booked_until_ns += rates->spacing_ns;
    pthread_mutex_unlock(&rates->lock);
    return is_allowed;
}
