#include "db/feed.h"

#include <endian.h>
#include <string.h>

#include "db/query.h"

#define SELECT_EVENT                                                                               \
    "SELECT feed.seq, stamp, feed.unit_id, event, task_id, at_ms, method, agreed, reason, spec, "  \
    "(SELECT outputs FROM task WHERE task.id = task_id) "
#define AFTER_SEQ "CROSS JOIN unit ON unit.id = unit_id WHERE batch_id = ? AND feed.seq > ? "

const char *const event_names[] = {"valid", "failed", "withdrawn", NULL};
const char *const method_names[] = {"quorum", "adaptive", "audit", "majority", "referee", NULL};

bool db_event_add(struct db *db, const struct event_row *event, struct error *err)
{
    uint64_t agreed[UNIT_MAX_LIVE_TASKS];

    for (int i = 0; i < event->agreed_count; i++)
        agreed[i] = htole64((uint64_t)event->agreed_ids[i]);
    return query_change_one(
        db,
        "INSERT OR FAIL INTO feed (batch_id, seq, stamp, event, unit_id, task_id, "
        "reason, at_ms, method, agreed) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        WITH(INT(UNIT_BATCH(event->unit_id)), INT(event->seq), INT(event->stamp),
             TEXT(event_names[event->kind]), INT(event->unit_id), INT_OR_NULL(event->task_id),
             TEXT(event->reason.bytes), INT(event->at_ms), INT(event->method),
             BLOB(agreed, (size_t)event->agreed_count * sizeof *agreed)),
        err);
}

/* The event's `reason` is read next, so it serves as room. */
static void read_agreed(struct rows *rows, struct event_row *event)
{
    uint64_t id;

    rows_bytes(rows, &event->reason);
    event->agreed_count = (int)LESSER(event->reason.size / sizeof id, UNIT_MAX_LIVE_TASKS);
    for (int i = 0; i < event->agreed_count; i++) {
        memcpy(&id, event->reason.bytes + i * sizeof id, sizeof id);
        event->agreed_ids[i] = (int64_t)le64toh(id);
    }
}

static bool read_event(struct rows rows, struct event_row *event, struct error *err)
{
    event->seq = 0;
    if (rows_next(&rows)) {
        event->seq = rows_int(&rows);
        event->stamp = rows_int(&rows);
        event->unit_id = rows_int(&rows);
        event->kind = rows_choice(&rows, event_names);
        event->task_id = rows_int(&rows);
        event->at_ms = rows_int(&rows);
        const uint64_t method = (uint64_t)rows_int(&rows);
        event->method = LESSER(method, METHOD_REFEREE);
        read_agreed(&rows, event);
        rows_bytes(&rows, &event->reason);
        rows_bytes(&rows, &event->spec);
        rows_bytes(&rows, &event->outputs);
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

/* An event from before database format 6 lists none. Then only a withdrawal has changed them. */
static bool had_agreed(const struct event_row *event, int64_t task_id, bool has_counted)
{
    for (int i = 0; i < event->agreed_count; i++)
        if (event->agreed_ids[i] == task_id)
            return true;
    return !event->agreed_count && has_counted;
}

bool db_event_provenance(struct db *db, const struct event_row *event,
                         struct provenance *provenance, struct error *err)
{
    struct rows rows =
        query(db,
              "SELECT id, state = 'disagreed', state IN ('agreed', 'reported', 'withdrawn'), "
              "account_id, device_id, model, arch, driver FROM task WHERE unit_id = ? AND id < ?",
              WITH(INT(event->unit_id), INT(event->stamp)));

    provenance->source_count = provenance->disagreed_count = 0;
    while (provenance->source_count < UNIT_MAX_LIVE_TASKS && rows_next(&rows)) {
        struct source *source = &provenance->sources[provenance->source_count];

        source->task_id = rows_int(&rows);
        const bool has_disagreed = rows_int(&rows);
        if (!had_agreed(event, source->task_id, rows_int(&rows))) {
            provenance->disagreed_count += has_disagreed;
            continue;
        }
        source->account_id = rows_int(&rows);
        source->device_id = rows_int(&rows);
        rows_copy_text(&rows, source->model, sizeof source->model);
        source->arch = (int)rows_int(&rows);
        source->driver = (int)rows_int(&rows);
        provenance->source_count++;
    }
    return rows_end(&rows, err);
}

void db_event_free(struct event_row *event)
{
    text_free(&event->reason);
    text_free(&event->spec);
    text_free(&event->outputs);
}
