#include "db/feed.h"

#include "db/query.h"

#define SELECT_EVENT                                                                               \
    "SELECT feed.seq, stamp, feed.unit_id, task_id, at_ms, reason, spec, "                         \
    "(SELECT outputs FROM task WHERE task.id = task_id), "                                         \
    "(SELECT count(*) FROM task WHERE task.unit_id = unit.id AND task.state = 'agreed'), "         \
    "(SELECT count(*) FROM task WHERE task.unit_id = unit.id AND task.state = 'disagreed') "
#define AFTER_SEQ "CROSS JOIN unit ON unit.id = unit_id WHERE batch_id = ? AND feed.seq > ? "

bool db_event_add(struct db *db, const struct event_row *event, struct error *err)
{
    return query_change_one(
        db,
        "INSERT OR FAIL INTO feed (batch_id, seq, stamp, event, unit_id, task_id, "
        "reason, at_ms) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        WITH(INT(UNIT_BATCH(event->unit_id)), INT(event->seq), INT(event->stamp),
             TEXT(event->task_id ? "valid" : "failed"), INT(event->unit_id),
             INT_OR_NULL(event->task_id), TEXT(event->reason.bytes), INT(event->at_ms)),
        err);
}

static bool read_event(struct rows rows, struct event_row *event, struct error *err)
{
    event->seq = 0;
    if (rows_next(&rows)) {
        event->seq = rows_int(&rows);
        event->stamp = rows_int(&rows);
        event->unit_id = rows_int(&rows);
        event->task_id = rows_int(&rows);
        event->at_ms = rows_int(&rows);
        rows_bytes(&rows, &event->reason);
        rows_bytes(&rows, &event->spec);
        rows_bytes(&rows, &event->outputs);
        event->agreed_count = (int)rows_int(&rows);
        event->disagreed_count = (int)rows_int(&rows);
    }
    return rows_end(&rows, err);
}

bool db_event_after(struct db *db, int64_t batch_id, int64_t seq, bool only_failures,
                    struct event_row *event, struct error *err)
{
    const char *sql = only_failures ? SELECT_EVENT "FROM feed INDEXED BY feed_failed " AFTER_SEQ
                                                   "AND event = 'failed' ORDER BY feed.seq LIMIT 1"
                                    : SELECT_EVENT "FROM feed " AFTER_SEQ
                                                   "ORDER BY feed.seq LIMIT 1";

    return read_event(query(db, sql, WITH(INT(batch_id), INT(seq))), event, err);
}

bool db_result_after(struct db *db, int64_t unit_id, int64_t last_seq, struct event_row *event,
                     struct error *err)
{
    return read_event(query(db,
                            SELECT_EVENT "FROM unit INDEXED BY unit_valid CROSS JOIN feed ON "
                                         "batch_id = ?1 >> 32 AND feed.seq = unit.seq "
                                         "WHERE unit.id > ?1 AND unit.id <= ?1 | 0xffffffff AND "
                                         "unit.state = 'valid' AND unit.seq <= ?2 "
                                         "ORDER BY unit.id LIMIT 1",
                            WITH(INT(unit_id), INT(last_seq))),
                      event, err);
}

void db_event_free(struct event_row *event)
{
    text_free(&event->reason);
    text_free(&event->spec);
    text_free(&event->outputs);
}
