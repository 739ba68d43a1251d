/* Agents that are parked until there is news for them. Each piece of news takes a new generation
 * number, and an agent says which it has seen, so none is lost between a sync and a wait. */
#pragma once

#include "common/base.h"

struct waiter {
    int64_t host_id, generation, until_ms;
    void (*release)(struct waiter *waiter); /* called once, on any thread */
    void *context;
    bool is_woken; /* by news, as opposed to time or shutdown */
    struct waiter *older, *newer;
};

struct waiters;

/* Generations start above `first_generation`, which must exceed any from before a restart. */
struct waiters *waiters_new(int64_t first_generation, int64_t most);
void waiters_free(struct waiters *waiters);

bool waiters_are_full(struct waiters *waiters);
/* Parks the waiter, or releases it at once if there is news since its generation. */
void waiters_add(struct waiters *waiters, struct waiter *waiter);
/* Records whether a host is left wanting work, and returns the generation that it has now seen. */
int64_t waiters_note_sync(struct waiters *waiters, int64_t host_id, bool is_hungry);
void waiters_announce_work(struct waiters *waiters);
void waiters_announce_to(struct waiters *waiters, int64_t host_id);
void waiters_release_overdue(struct waiters *waiters, int64_t now_ms);
/* Releases everyone, now and from now on. */
void waiters_close(struct waiters *waiters);
