/* Why a batch cannot finish with the hosts that are online. This only reads. */
#pragma once

#include "server/schedule/schedule.h"

struct obstacle {
    const char *reason; /* a word for programs, or NULL if nothing is in the way */
    char detail[MESSAGE_BYTES];
};

bool obstacle_find(struct db *db, const struct policy *policy, const struct batch_row *batch,
                   const struct manifest *manifest, struct obstacle *obstacle, struct error *err);
