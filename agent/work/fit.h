/* Which work a device can still finish before a job's time limit. This does no I/O. */
#pragma once

#include "common/hash.h"

#define FIT_BUNDLES 16

/* How long the latest task of each recent bundle was expected to take on one device. Knowing that
 * before it asks, a device need not hand tasks back, which counts against its account. */
struct lengths {
    struct length {
        struct hash bundle_id;
        int64_t task_ms; /* 0 for an empty place */
    } list[FIT_BUNDLES];
    int next;
};

struct fit {
    int64_t left_ms;
    int64_t held_ms; /* the work that is still to be done on the tasks in hand */
    int lanes;
};

/* A length that does not fit is not replaced by a shorter one, since a server that is asked for the
 * bundle may give either. */
void fit_note_length(const struct fit *fit, struct lengths *lengths, const struct hash *bundle_id,
                     int64_t task_ms);
/* A task of unknown length, 0, fits while there is any time to spare. */
bool fit_admits(const struct fit *fit, int64_t task_ms);
/* The most to ask for. A server gives tasks until that is used up, so the last overshoots it. */
int64_t fit_want_ms(const struct fit *fit, const struct lengths *lengths);
