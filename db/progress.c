#include "db/progress.h"

#include "db/query.h"

#define WINDOW_MS 60000
#define LEAST_EVENTS 20
#define LEAST_MS 1000

/* The batch's opening stands for event 0. */
static bool event_time(struct db *db, const struct batch_row *batch, int64_t seq, int64_t *at_ms,
                       struct error *err)
{
    *at_ms = batch->opened_ms;
    return !seq || query_int(db, "SELECT at_ms FROM feed WHERE batch_id = ? AND seq = ?",
                             WITH(INT(batch->id), INT(seq)), at_ms, err);
}

bool db_batch_rate(struct db *db, const struct batch_row *batch, int64_t wall_ms,
                   double *units_per_second, struct error *err)
{
    const int64_t latest = GREATER(batch->last_seq - LEAST_EVENTS, 0);
    int64_t before = 0, since_ms;

    /* Finds the last event up to `latest` that is older than the window. */
    for (int64_t high = latest; before < high;) {
        const int64_t middle = (before + high + 1) / 2;

        if (!event_time(db, batch, middle, &since_ms, err))
            return false;
        if (since_ms <= wall_ms - WINDOW_MS)
            before = middle;
        else
            high = middle - 1;
    }
    if (!event_time(db, batch, before, &since_ms, err))
        return false;
    /* A long pause or wait that ended before the window must not count. */
    if (before < latest)
        since_ms = GREATER(since_ms, wall_ms - WINDOW_MS);
    *units_per_second =
        1000 * (double)(batch->last_seq - before) / (double)GREATER(wall_ms - since_ms, LEAST_MS);
    return true;
}
