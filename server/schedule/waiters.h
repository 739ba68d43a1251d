/* Agents that are parked until there is news for them. Each piece of news takes a new generation
 * number, and an agent says which it has seen, so none is lost between a sync and a wait.
 *
 * New work summons only as many hosts as it has tasks, and only hosts that could run it. If they
 * leave some, or do not come, the next are summoned. Any thread may call these. */
#pragma once

#include "server/ring.h"
#include "server/schedule/appetite.h"

#define WAIT_LONGEST_MS 240000

struct waiter {
    int64_t host_id, generation, until_ms;
    void (*release)(struct waiter *waiter); /* called once, on any thread */
    void *context;
    bool is_woken; /* by news, as opposed to time or shutdown */

    /* The rest is this module's. */
    struct ring by_time, by_hunger;
    struct waiter *next_of_host;
};

struct waiters;

/* Generations start above `first_generation`, which must exceed any from before a restart. */
struct waiters *waiters_new(int64_t first_generation, int64_t most);
void waiters_free(struct waiters *waiters);

int64_t waiters_count(struct waiters *waiters);
bool waiters_are_full(struct waiters *waiters);
/* Parks the waiter, or releases it at once if there is news since its generation. */
void waiters_add(struct waiters *waiters, struct waiter *waiter);
/* Records what a host is left wanting, and returns the generation that it has now seen. */
int64_t waiters_note_sync(struct waiters *waiters, int64_t host_id, struct appetite appetite);
void waiters_announce(struct waiters *waiters, const struct news *news);
/* For news that concerns every host, such as a trust file. */
void waiters_wake_all(struct waiters *waiters);
/* Call every second. */
void waiters_pass_time(struct waiters *waiters, int64_t now_ms);
/* Releases everyone, now and from now on. */
void waiters_close(struct waiters *waiters);
