/* What the generator has seen since it was last asked. Start from {0}. */
#pragma once

#include "common/base.h"

struct tally {
    int64_t tasks, accepted;
    int64_t refusals, breaks; /* 429 or 503; no answer at all */
    int64_t handshakes, resumptions;
    int64_t wakes, idle_wakes; /* an idle one is followed by a sync that gives nothing */
    int64_t *sync_ns;
    size_t sync_count, sync_capacity;
};

void tally_add_sync(struct tally *tally, int64_t duration_ns);
/* Prints a line of JSON, and starts again from nothing. */
void tally_print(struct tally *tally, int64_t parked, int64_t oldest_sync_ns);
