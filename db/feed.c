#include "db/feed.h"

#include <endian.h>
#include <string.h>

#include "db/query.h"

#define SELECT_EVENT                                                                               \
    "SELECT feed.seq, stamp, unit.id, event, task_id, at_ms, method, agreed, reason, spec, "       \
    "outputs "
#define WITH_TASK "LEFT JOIN task ON task.id = task_id "
#define BETWEEN_SEQS                                                                               \
    "CROSS JOIN unit ON unit.id = feed.unit_id " WITH_TASK                                         \
    "WHERE batch_id = ? AND feed.seq > ? AND feed.seq <= ? "
#define VALID_IDS                                                                                  \
    "SELECT id FROM unit INDEXED BY unit_valid WHERE id > ?1 AND id <= ?2 AND state = 'valid' "    \
    "ORDER BY id"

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

static bool next_event(struct rows *rows, struct event_row *event)
{
    event->seq = 0;
    if (!rows_next(rows))
        return false;
    event->seq = rows_int(rows);
    event->stamp = rows_int(rows);
    event->unit_id = rows_int(rows);
    event->kind = rows_choice(rows, event_names);
    event->task_id = rows_int(rows);
    event->at_ms = rows_int(rows);
    const uint64_t method = (uint64_t)rows_int(rows);
    event->method = LESSER(method, METHOD_REFEREE);
    read_agreed(rows, event);
    rows_bytes(rows, &event->reason);
    rows_bytes(rows, &event->spec);
    rows_bytes(rows, &event->outputs);
    return rows->result == SQLITE_ROW;
}

static bool read_event(struct rows rows, struct event_row *event, struct error *err)
{
    next_event(&rows, event);
    return rows_end(&rows, err);
}

static bool walk_events(struct rows rows, struct event_walk *walk, struct error *err)
{
    bool ok = true, goes_on = true;
    struct error unused;

    while (ok && goes_on && next_event(&rows, walk->event))
        ok = walk->visit(walk->context, &goes_on, err);
    walk->was_stopped = !goes_on;
    return rows_end(&rows, ok ? err : &unused) && ok;
}

static struct rows query_events(struct db *db, int64_t batch_id, int64_t seq, int64_t last_seq,
                                bool only_failures)
{
    const char *sql = only_failures ? SELECT_EVENT "FROM feed INDEXED BY feed_failed " BETWEEN_SEQS
                                                   "AND event = 'failed' ORDER BY feed.seq"
                                    : SELECT_EVENT "FROM feed " BETWEEN_SEQS "ORDER BY feed.seq";

    return query(db, sql, WITH(INT(batch_id), INT(seq), INT(last_seq)));
}

static struct rows query_results(struct db *db, int64_t unit_id, int64_t last_id)
{
    return query(db,
                 SELECT_EVENT "FROM unit INDEXED BY unit_valid CROSS JOIN feed ON batch_id = ?1 "
                              "AND feed.seq = unit.seq " WITH_TASK
                              "WHERE unit.id > ?2 AND unit.id <= ?3 AND unit.state = 'valid' "
                              "ORDER BY unit.id",
                 WITH(INT(UNIT_BATCH(unit_id)), INT(unit_id), INT(last_id)));
}

bool db_event_after(struct db *db, int64_t batch_id, int64_t seq, bool only_failures,
                    struct event_row *event, struct error *err)
{
    return read_event(query_events(db, batch_id, seq, INT64_MAX, only_failures), event, err);
}

bool db_event_unit(struct db *db, int64_t batch_id, int64_t seq, int64_t *unit_id,
                   struct error *err)
{
    return query_int(db, "SELECT unit_id FROM feed WHERE batch_id = ? AND seq = ?",
                     WITH(INT(batch_id), INT(seq)), unit_id, err);
}

bool db_result_after(struct db *db, int64_t unit_id, struct event_row *event, struct error *err)
{
    return read_event(query_results(db, unit_id, unit_id | UINT32_MAX), event, err);
}

bool db_events_walk(struct db *db, const struct batch_row *batch, int64_t seq, bool only_failures,
                    struct event_walk *walk, struct error *err)
{
    return walk_events(query_events(db, batch->id, seq, batch->last_seq, only_failures), walk, err);
}

bool db_results_walk(struct db *db, int64_t unit_id, int64_t last_id, struct event_walk *walk,
                     struct error *err)
{
    return walk_events(query_results(db, unit_id, last_id), walk, err);
}

bool db_results_range(struct db *db, int64_t batch_id, int64_t *first_id, int64_t *last_id,
                      struct error *err)
{
    struct rows rows = query(db, "SELECT (" VALID_IDS " LIMIT 1), (" VALID_IDS " DESC LIMIT 1)",
                             WITH(INT(UNIT_ID(batch_id, 0)), INT(UNIT_ID(batch_id, UINT32_MAX))));

    *first_id = *last_id = 0;
    if (rows_next(&rows)) {
        *first_id = rows_int(&rows);
        *last_id = rows_int(&rows);
    }
    return rows_end(&rows, err);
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
