#include "server/schedule/waiters.h"

#include <pthread.h>
#include <stdlib.h>

/* Hosts share these slots. That can only wake one for nothing, never leave one asleep. */
#define HOST_SLOTS 65536

struct waiters {
    pthread_mutex_t lock;
    struct waiter ring; /* not a waiter: `newer` is the oldest, and `older` the newest */
    int64_t count, most;
    bool is_closed;
    int64_t generation, work_generation;
    struct {
        int64_t fed_host_id; /* a host that has all the work that it wants */
        int64_t generation;  /* of the latest news for one host alone */
    } hosts[HOST_SLOTS];
};

struct waiters *waiters_new(int64_t first_generation, int64_t most)
{
    struct waiters *waiters = memory_new(1, sizeof *waiters);

    pthread_mutex_init(&waiters->lock, NULL);
    waiters->ring.older = waiters->ring.newer = &waiters->ring;
    waiters->most = most;
    waiters->generation = waiters->work_generation = first_generation + 1;
    return waiters;
}

void waiters_free(struct waiters *waiters)
{
    free(waiters);
}

static bool has_news(const struct waiters *waiters, const struct waiter *waiter)
{
    const int64_t slot = waiter->host_id % HOST_SLOTS;

    return waiter->generation > waiters->generation ||
           waiter->generation < waiters->hosts[slot].generation ||
           (waiter->generation < waiters->work_generation &&
            waiters->hosts[slot].fed_host_id != waiter->host_id);
}

static void release(struct waiters *waiters, struct waiter *waiter)
{
    waiter->older->newer = waiter->newer;
    waiter->newer->older = waiter->older;
    waiters->count--;
    waiter->is_woken = has_news(waiters, waiter);
    waiter->release(waiter);
}

static void release_those_with_news(struct waiters *waiters)
{
    for (struct waiter *waiter = waiters->ring.newer, *next; waiter != &waiters->ring;
         waiter = next) {
        next = waiter->newer;
        if (has_news(waiters, waiter))
            release(waiters, waiter);
    }
}

bool waiters_are_full(struct waiters *waiters)
{
    pthread_mutex_lock(&waiters->lock);
    const bool are_full = waiters->count >= waiters->most;
    pthread_mutex_unlock(&waiters->lock);
    return are_full;
}

void waiters_add(struct waiters *waiters, struct waiter *waiter)
{
    pthread_mutex_lock(&waiters->lock);
    waiter->newer = &waiters->ring;
    waiter->older = waiters->ring.older;
    waiter->older->newer = waiter->newer->older = waiter;
    waiters->count++;
    if (waiters->is_closed || has_news(waiters, waiter))
        release(waiters, waiter);
    pthread_mutex_unlock(&waiters->lock);
}

int64_t waiters_note_sync(struct waiters *waiters, int64_t host_id, bool is_hungry)
{
    pthread_mutex_lock(&waiters->lock);
    waiters->hosts[host_id % HOST_SLOTS].fed_host_id = is_hungry ? 0 : host_id;
    const int64_t generation = waiters->generation;
    pthread_mutex_unlock(&waiters->lock);
    return generation;
}

void waiters_announce_work(struct waiters *waiters)
{
    pthread_mutex_lock(&waiters->lock);
    waiters->work_generation = ++waiters->generation;
    release_those_with_news(waiters);
    pthread_mutex_unlock(&waiters->lock);
}

void waiters_announce_to(struct waiters *waiters, int64_t host_id)
{
    pthread_mutex_lock(&waiters->lock);
    waiters->hosts[host_id % HOST_SLOTS].generation = ++waiters->generation;
    release_those_with_news(waiters);
    pthread_mutex_unlock(&waiters->lock);
}

void waiters_release_overdue(struct waiters *waiters, int64_t now_ms)
{
    pthread_mutex_lock(&waiters->lock);
    while (waiters->count > 0 && waiters->ring.newer->until_ms <= now_ms)
        release(waiters, waiters->ring.newer);
    pthread_mutex_unlock(&waiters->lock);
}

void waiters_close(struct waiters *waiters)
{
    pthread_mutex_lock(&waiters->lock);
    waiters->is_closed = true;
    pthread_mutex_unlock(&waiters->lock);
    waiters_release_overdue(waiters, INT64_MAX);
}
