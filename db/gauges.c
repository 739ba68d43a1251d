#include "db/gauges.h"

#include "db/query.h"

/* INDEXED BY makes this fail, and not merely slow down, if an index stops serving it. */
bool db_gauges_get(struct db *db, struct gauges *gauges, struct error *err)
{
    struct rows rows = query(
        db,
        "SELECT"
        " (SELECT hosts_online FROM project),"
        " (SELECT count(*) FROM task INDEXED BY task_leased WHERE state = 'leased'),"
        " (SELECT count(*) FROM comparison INDEXED BY comparison_pending WHERE difference IS NULL),"
        " count(*), sum(unit_count - valid_count - failed_count)"
        " FROM batch INDEXED BY batch_by_state"
        " WHERE state IN ('running', 'paused', 'held')",
        NULL);

    if (rows_next(&rows)) {
        gauges->hosts_online = rows_int(&rows);
        gauges->tasks_leased = rows_int(&rows);
        gauges->comparisons_pending = rows_int(&rows);
        gauges->batches_open = rows_int(&rows);
        gauges->units_open = rows_int(&rows);
    }
    return rows_end_found(&rows, "project", err);
}
