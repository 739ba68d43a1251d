/* Why a batch cannot finish with the hosts that are online. This only reads. */
#pragma once

#include "server/schedule/census.h"
#include "server/schedule/schedule.h"

struct obstacle {
    const char *reason; /* a word for programs, or NULL if nothing is in the way */
    char detail[2 * MESSAGE_BYTES];
    bool is_of_fleet; /* so it is only as sure as the census */
};

bool obstacle_find(struct db *db, const struct census *census, const struct batch_row *batch,
                   const struct manifest *manifest, struct obstacle *obstacle, struct error *err);
