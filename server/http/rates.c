#include "server/http/rates.h"

#include <pthread.h>

/* A caller that takes over another's slot starts afresh, so nobody pays for a neighbour. */
#define SLOTS 65536
#define SECOND_NS INT64_C(1000000000)

struct rates {
    pthread_mutex_t lock;
    struct slot {
        uint64_t caller;
        int64_t booked_until_ns;
    } slots[SLOTS];
};

struct rates *rates_new(void)
{
    struct rates *rates = memory_new(1, sizeof *rates);

    pthread_mutex_init(&rates->lock, NULL);
    return rates;
}

int64_t rates_take(struct rates *rates, struct pace pace, uint64_t caller, int64_t now_ns)
{
    const int64_t period_ns = pace.period_seconds * SECOND_NS;
    struct slot *slot = &rates->slots[caller % SLOTS];

    if (!pace.count)
        return 0;
    pthread_mutex_lock(&rates->lock);
    if (slot->caller != caller || slot->booked_until_ns < now_ns)
        *slot = (struct slot){caller, now_ns};
    const int64_t booked_until_ns = slot->booked_until_ns + period_ns / pace.count;
    const int64_t wait_ns = GREATER(booked_until_ns - period_ns - now_ns, 0);
    if (!wait_ns)
        slot->booked_until_ns = booked_until_ns;
    pthread_mutex_unlock(&rates->lock);
    return wait_ns;
}
