/* The project's throughput and fleet over time. Each span keeps a fixed number of points, so the
 * table does not grow. */
#pragma once

#include "db/db.h"

#define HISTORY_MAX_POINTS 360

enum history_span {
    SPAN_HOUR,
    SPAN_DAY,
    SPAN_MONTH,
    SPAN_COUNT,
};

extern const char *const span_names[];

struct history {
    int64_t step_seconds, first_ms;
    int count;
    struct point {
        int64_t units, credit;  /* gained in its step */
        int64_t hosts, devices; /* the most that were online in it */
    } points[HISTORY_MAX_POINTS];
};

/* Puts what the totals have gained since the last call, and the fleet as it is, into the present
 * points. It writes nothing if they have all that already. */
bool db_history_note(struct db *db, int64_t wall_ms, struct error *err);
/* The last point is the one that `wall_ms` is in. */
bool db_history_get(struct db *db, enum history_span span, int64_t wall_ms, struct history *history,
                    struct error *err);
