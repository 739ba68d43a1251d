/* What became of each unit, in the order that it happened. */
#pragma once

#include "db/batches.h"

/* Start from {0}, and end with db_event_free. */
struct event_row {
    int64_t seq, stamp, unit_id;
    int64_t task_id; /* whose outputs are the result; 0 if the unit failed */
    int64_t at_ms;
    struct text reason; /* why it failed */
    /* Only when read: */
    struct text spec, outputs;
    int agreed_count, disagreed_count;
};

bool db_event_add(struct db *db, const struct event_row *event, struct error *err);
/* These two set `seq` to 0 if there is no such event. */
bool db_event_after(struct db *db, int64_t batch_id, int64_t seq, bool only_failures,
                    struct event_row *event, struct error *err);
/* The result of the first valid unit of the same batch after `unit_id`, as of `last_seq`. */
bool db_result_after(struct db *db, int64_t unit_id, int64_t last_seq, struct event_row *event,
                     struct error *err);
void db_event_free(struct event_row *event);
