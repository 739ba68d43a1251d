#include "server/schedule/waiters.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* Hosts beyond this many share slots. That can wake one for nothing, but not leave one asleep.
 * Pages that are never touched cost nothing. */
#define HOST_SLOTS (1 << 20)
#define WHEEL_SECONDS 256
#define MOST_CALLS 256
/* For one lane at a time, so that a large batch does not bring the whole fleet in one instant. */
#define MOST_SUMMONED 256
#define SUMMONS_PATIENCE_MS 5000
#define MOST_WAITS_A_SLOT 4

_Static_assert(WAIT_LONGEST_MS / 1000 + 2 < WHEEL_SECONDS, "the wheel must outlast every wait");

struct slot {
    int64_t host_id;
    int64_t seen_generation;      /* as of its latest sync */
    int64_t cancelled_generation; /* of the latest cancellation for it */
    int64_t summoning_lane;       /* until it syncs; or 0 */
    struct waiter *waiters;       /* the newest first */
    struct appetite appetite;
};

/* A lane that calls for hosts. */
struct call {
    struct offer offer;
    int64_t generation; /* a host that has seen this one has seen its work */
    int64_t summoned_count, summoned_ms;
    bool has_asked_all; /* that are parked */
};

struct waiters {
    pthread_mutex_t lock;
    int64_t count, most, now_ms;
    bool is_closed;
    int64_t generation;
    int64_t first_generation;      /* a host that has not seen this one must sync */
    int64_t forgotten_generation;  /* of the newest call that there was no room to keep */
    struct call calls[MOST_CALLS]; /* the oldest first */
    int call_count;
    struct ring hungry;
    struct ring wheel[WHEEL_SECONDS]; /* by the second in which each wait ends */
    struct slot slots[HOST_SLOTS];
};

struct waiters *waiters_new(int64_t first_generation, int64_t most)
{
    struct waiters *waiters = memory_new(1, sizeof *waiters);

    pthread_mutex_init(&waiters->lock, NULL);
    ring_start(&waiters->hungry);
    for (int i = 0; i < WHEEL_SECONDS; i++)
        ring_start(&waiters->wheel[i]);
    waiters->most = most;
    waiters->generation = waiters->first_generation = first_generation + 1;
    return waiters;
}

void waiters_free(struct waiters *waiters)
{
    free(waiters);
}

static struct slot *slot_of(struct waiters *waiters, int64_t host_id)
{
    return &waiters->slots[host_id % HOST_SLOTS];
}

static void release(struct waiters *waiters, struct waiter *waiter, bool is_woken)
{
    struct waiter **link = &slot_of(waiters, waiter->host_id)->waiters;

    while (*link != waiter)
        link = &(*link)->next_of_host;
    *link = waiter->next_of_host;
    ring_leave(&waiter->by_time);
    ring_leave(&waiter->by_hunger);
    waiters->count--;
    waiter->is_woken = is_woken;
    waiter->release(waiter);
}

static void wake_slot(struct waiters *waiters, struct slot *slot)
{
    while (slot->waiters)
        release(waiters, slot->waiters, true);
}

static void sort_by_hunger(struct waiters *waiters, struct waiter *waiter)
{
    const struct slot *slot = slot_of(waiters, waiter->host_id);
    const bool is_hungry = slot->host_id != waiter->host_id || slot->appetite.bundle_formats;

    ring_leave(&waiter->by_hunger);
    if (is_hungry)
        ring_join(&waiters->hungry, &waiter->by_hunger);
}

static bool needs_hosts(const struct call *call)
{
    return call->summoned_count < LESSER(call->offer.task_count, MOST_SUMMONED);
}

static bool answers(struct waiters *waiters, const struct waiter *waiter, const struct call *call)
{
    const struct slot *slot = slot_of(waiters, waiter->host_id);
    const bool is_known = slot->host_id == waiter->host_id;
    const struct appetite appetite = is_known ? slot->appetite : appetite_for_all();

    return waiter->generation < call->generation &&
           (!is_known || slot->seen_generation < call->generation) &&
           appetite_suits(&appetite, &call->offer);
}

static void summon(struct waiters *waiters, struct waiter *waiter, struct call *call)
{
    struct slot *slot = slot_of(waiters, waiter->host_id);

    if (slot->host_id != waiter->host_id || !slot->summoning_lane) {
        call->summoned_count++;
        call->summoned_ms = waiters->now_ms;
    }
    if (slot->host_id == waiter->host_id)
        slot->summoning_lane = call->offer.lane_id;
    release(waiters, waiter, true);
}

static void summon_for(struct waiters *waiters, struct call *call)
{
    struct ring *member = waiters->hungry.newer;

    while (!call->has_asked_all && needs_hosts(call)) {
        call->has_asked_all = member == &waiters->hungry;
        if (call->has_asked_all)
            break;
        struct waiter *waiter = RING_OWNER(member, struct waiter, by_hunger);

        member = member->newer;
        if (answers(waiters, waiter, call))
            summon(waiters, waiter, call);
    }
}

static struct call *call_of(struct waiters *waiters, int64_t lane_id)
{
    for (int i = waiters->call_count - 1; i >= 0; i--)
        if (waiters->calls[i].offer.lane_id == lane_id)
            return &waiters->calls[i];
    return NULL;
}

static void drop_call(struct waiters *waiters, struct call *call)
{
    memmove(call, call + 1, (size_t)(waiters->calls + --waiters->call_count - call) * sizeof *call);
}

static void take_offer(struct waiters *waiters, const struct offer *offer)
{
    struct call *call = call_of(waiters, offer->lane_id);
    struct call renewed = call ? *call : (struct call){0};

    if (call && offer->task_count > 0 && !offer->is_new) {
        call->offer = *offer;
        return;
    }
    if (call)
        drop_call(waiters, call);
    if (offer->task_count == 0 || !offer->is_new)
        return;
    if (waiters->call_count == MOST_CALLS) {
        waiters->forgotten_generation = waiters->calls[0].generation;
        drop_call(waiters, waiters->calls);
    }
    renewed.offer = *offer;
    renewed.generation = ++waiters->generation;
    renewed.has_asked_all = false;
    waiters->calls[waiters->call_count] = renewed;
    summon_for(waiters, &waiters->calls[waiters->call_count++]);
}

void waiters_announce(struct waiters *waiters, const struct news *news)
{
    pthread_mutex_lock(&waiters->lock);
    for (int i = 0; i < news->cancelled_count; i++) {
        struct slot *slot = slot_of(waiters, news->cancelled_hosts[i]);

        slot->cancelled_generation = ++waiters->generation;
        wake_slot(waiters, slot);
    }
    for (int i = 0; i < news->offer_count; i++)
        take_offer(waiters, &news->offers[i]);
    pthread_mutex_unlock(&waiters->lock);
}

int64_t waiters_note_sync(struct waiters *waiters, int64_t host_id, struct appetite appetite)
{
    struct slot *slot = slot_of(waiters, host_id);

    pthread_mutex_lock(&waiters->lock);
    struct call *call = slot->summoning_lane ? call_of(waiters, slot->summoning_lane) : NULL;
    const int64_t generation = waiters->generation;

    *slot =
        (struct slot){host_id, generation, slot->cancelled_generation, 0, slot->waiters, appetite};
    for (struct waiter *waiter = slot->waiters; waiter; waiter = waiter->next_of_host)
        sort_by_hunger(waiters, waiter);
    if (call) {
        call->summoned_count = GREATER(call->summoned_count - 1, 0);
        summon_for(waiters, call);
    }
    pthread_mutex_unlock(&waiters->lock);
    return generation;
}

static bool has_missed_news(struct waiters *waiters, const struct waiter *waiter)
{
    const struct slot *slot = slot_of(waiters, waiter->host_id);
    const bool is_hungry = !ring_is_alone(&waiter->by_hunger);

    return waiter->generation > waiters->generation ||
           waiter->generation < GREATER(waiters->first_generation, slot->cancelled_generation) ||
           (slot->host_id == waiter->host_id && slot->summoning_lane) ||
           (is_hungry && waiter->generation < waiters->forgotten_generation);
}

/* For a host that was between two waits when they were made. */
static void hear_calls(struct waiters *waiters, struct waiter *waiter)
{
    for (int i = waiters->call_count - 1;
         i >= 0 && waiter->generation < waiters->calls[i].generation; i--) {
        struct call *call = &waiters->calls[i];

        if (!answers(waiters, waiter, call))
            continue;
        call->has_asked_all = false;
        if (needs_hosts(call)) {
            summon(waiters, waiter, call);
            return;
        }
    }
}

/* An agent has one wait, and perhaps the ghosts of some whose connections broke. */
static void limit_waits(struct waiters *waiters, const struct slot *slot)
{
    int count = 0;

    for (struct waiter *waiter = slot->waiters; waiter; waiter = waiter->next_of_host) {
        if (++count > MOST_WAITS_A_SLOT) {
            release(waiters, waiter, false);
            return;
        }
    }
}

void waiters_add(struct waiters *waiters, struct waiter *waiter)
{
    struct slot *slot = slot_of(waiters, waiter->host_id);

    pthread_mutex_lock(&waiters->lock);
    const int64_t second = GREATER(waiter->until_ms, waiters->now_ms) / 1000 + 1;

    waiter->next_of_host = slot->waiters;
    slot->waiters = waiter;
    waiters->count++;
    ring_join(&waiters->wheel[second % WHEEL_SECONDS], &waiter->by_time);
    ring_start(&waiter->by_hunger);
    sort_by_hunger(waiters, waiter);
    limit_waits(waiters, slot);
    if (waiters->is_closed || has_missed_news(waiters, waiter))
        release(waiters, waiter, has_missed_news(waiters, waiter));
    else
        hear_calls(waiters, waiter);
    pthread_mutex_unlock(&waiters->lock);
}

void waiters_wake_all(struct waiters *waiters)
{
    pthread_mutex_lock(&waiters->lock);
    waiters->first_generation = ++waiters->generation;
    for (struct ring *ring = waiters->wheel; ring < waiters->wheel + WHEEL_SECONDS; ring++)
        while (!ring_is_alone(ring))
            release(waiters, RING_OWNER(ring->newer, struct waiter, by_time), true);
    pthread_mutex_unlock(&waiters->lock);
}

static void release_second(struct waiters *waiters, int64_t second, int64_t now_ms)
{
    struct ring *ring = &waiters->wheel[second % WHEEL_SECONDS];

    for (struct ring *member = ring->newer, *next; member != ring; member = next) {
        next = member->newer;
        if (RING_OWNER(member, struct waiter, by_time)->until_ms <= now_ms)
            release(waiters, RING_OWNER(member, struct waiter, by_time), false);
    }
}

void waiters_pass_time(struct waiters *waiters, int64_t now_ms)
{
    pthread_mutex_lock(&waiters->lock);
    for (int64_t second = GREATER(waiters->now_ms / 1000, now_ms / 1000 - WHEEL_SECONDS) + 1;
         second <= now_ms / 1000; second++)
        release_second(waiters, second, now_ms);
    waiters->now_ms = now_ms;
    for (struct call *call = waiters->calls; call < waiters->calls + waiters->call_count; call++) {
        if (call->summoned_count && now_ms - call->summoned_ms >= SUMMONS_PATIENCE_MS)
            call->summoned_count = 0;
        summon_for(waiters, call);
    }
    pthread_mutex_unlock(&waiters->lock);
}

int64_t waiters_count(struct waiters *waiters)
{
    pthread_mutex_lock(&waiters->lock);
    const int64_t count = waiters->count;
    pthread_mutex_unlock(&waiters->lock);
    return count;
}

bool waiters_are_full(struct waiters *waiters)
{
    return waiters_count(waiters) >= waiters->most;
}

void waiters_close(struct waiters *waiters)
{
    pthread_mutex_lock(&waiters->lock);
    waiters->is_closed = true;
    for (int second = 0; second < WHEEL_SECONDS; second++)
        release_second(waiters, second, INT64_MAX);
    pthread_mutex_unlock(&waiters->lock);
}
