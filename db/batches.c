#include "db/batches.h"

#include "db/query.h"

#define SELECT_BATCH                                                                               \
    "SELECT batch.id, account_id, bundle_id, name, state, quorum, unit_count, valid_count, "       \
    "failed_count, last_seq, opened_ms, done_ms, app, version, last_problem "                      \
    "FROM batch CROSS JOIN bundle ON bundle.id = bundle_id "
#define SELECT_UNIT "SELECT id, lane_id, state, wanted, position, spec FROM unit "

const char *const batch_state_names[] = {"filling", "running", "done", "abandoned", NULL};
static const char *const unit_state_names[] = {"open", "valid", "failed", NULL};

bool db_batch_add(struct db *db, struct batch_row *batch, int64_t now_clock, struct error *err)
{
    return query_insert(db,
                        "INSERT INTO batch (name, account_id, bundle_id, state, quorum, "
                        "filled_clock) VALUES (?, ?, ?, 'filling', ?, ?)",
                        WITH(TEXT(batch->name), INT(batch->account_id), INT(batch->bundle_id),
                             INT(batch->quorum), INT(now_clock)),
                        &batch->id, err);
}

static bool read_batch(struct rows rows, struct batch_row *batch, struct error *err)
{
    if (rows_next(&rows)) {
        batch->id = rows_int(&rows);
        batch->account_id = rows_int(&rows);
        batch->bundle_id = rows_int(&rows);
        rows_copy_text(&rows, batch->name, sizeof batch->name);
        batch->state = rows_choice(&rows, batch_state_names);
        batch->quorum = (int)rows_int(&rows);
        batch->unit_count = rows_int(&rows);
        batch->valid_count = rows_int(&rows);
        batch->failed_count = rows_int(&rows);
        batch->last_seq = rows_int(&rows);
        batch->opened_ms = rows_int(&rows);
        batch->done_ms = rows_int(&rows);
        rows_copy_text(&rows, batch->app, sizeof batch->app);
        batch->version = rows_int(&rows);
        rows_copy_text(&rows, batch->last_problem, sizeof batch->last_problem);
    }
    return rows_end_found(&rows, "batch", err);
}

bool db_batch_get(struct db *db, int64_t id, struct batch_row *batch, struct error *err)
{
    return read_batch(query(db, SELECT_BATCH "WHERE batch.id = ?", WITH(INT(id))), batch, err);
}

bool db_batch_named(struct db *db, const char *name, struct batch_row *batch, struct error *err)
{
    return read_batch(
        query(db, SELECT_BATCH "WHERE name = ? AND opened_ms IS NOT NULL", WITH(TEXT(name))), batch,
        err);
}

bool db_batch_before(struct db *db, int64_t id, struct batch_row *batch, struct error *err)
{
    return read_batch(query(db,
                            SELECT_BATCH
                            "WHERE batch.id < ? AND opened_ms IS NOT NULL ORDER BY batch.id DESC",
                            WITH(INT(id))),
                      batch, err);
}

bool db_batch_grow(struct db *db, int64_t id, int64_t unit_count, int64_t now_clock,
                   struct error *err)
{
    return query_change_one(
        db,
        "UPDATE batch SET unit_count = ?2, filled_clock = ?3 WHERE id = ?1 AND state = 'filling'",
        WITH(INT(id), INT(unit_count), INT(now_clock)), err);
}

bool db_batch_open(struct db *db, int64_t id, int64_t wall_ms, struct error *err)
{
    return query_change_one(
        db,
        "UPDATE batch SET state = 'running', opened_ms = ?2 WHERE id = ?1 AND state = 'filling'",
        WITH(INT(id), INT(wall_ms)), err);
}

bool db_batch_count_outcome(struct db *db, int64_t id, bool is_valid, int64_t wall_ms, int64_t *seq,
                            struct error *err)
{
    return query_change_one(db,
                            "UPDATE batch SET valid_count = valid_count + ?2, failed_count = "
                            "failed_count + NOT ?2, "
                            "last_seq = last_seq + 1 WHERE id = ?1 AND state = 'running'",
                            WITH(INT(id), INT(is_valid)), err) &&
           query_run(db,
                     "UPDATE batch SET state = 'done', done_ms = ?2 WHERE id = ?1 AND valid_count "
                     "+ failed_count = unit_count",
                     WITH(INT(id), INT(wall_ms)), err) &&
           query_int(db, "SELECT last_seq FROM batch WHERE id = ?", WITH(INT(id)), seq, err);
}

bool db_batch_note_problem(struct db *db, int64_t id, const char *problem, struct error *err)
{
    return query_change_one(db, "UPDATE batch SET last_problem = ?2 WHERE id = ?1",
                            WITH(INT(id), TEXT(problem)), err);
}

bool db_batch_stale(struct db *db, int64_t clock, int64_t *id, struct error *err)
{
    return query_int(db,
                     "SELECT id FROM batch WHERE state IN ('filling', 'abandoned') AND "
                     "filled_clock <= ? LIMIT 1",
                     WITH(INT(clock)), id, err);
}

bool db_batch_delete_some(struct db *db, int64_t id, struct error *err)
{
    const struct bound *batch = WITH(INT(id));
    int64_t left;

    if (!query_change_one(
            db,
            "UPDATE batch SET state = 'abandoned', unit_count = max(unit_count - 2000, 0) "
            "WHERE id = ? AND opened_ms IS NULL",
            batch, err) ||
        !query_int(db, "SELECT unit_count FROM batch WHERE id = ?", batch, &left, err) ||
        !query_run(db, "DELETE FROM unit WHERE id > ? AND id < ?",
                   WITH(INT(UNIT_ID(id, left)), INT(UNIT_ID(id + 1, 0))), err))
        return false;
    return left > 0 || (query_run(db, "DELETE FROM lane WHERE batch_id = ?", batch, err) &&
                        query_change_one(db, "DELETE FROM batch WHERE id = ?", batch, err));
}

bool db_lane_admit(struct db *db, struct lane_row *lane, struct error *err)
{
    return query_run(db,
                     "INSERT INTO lane (batch_id, size_class, memory_bytes) VALUES (?1, ?2, ?3) "
                     "ON CONFLICT DO UPDATE SET memory_bytes = max(memory_bytes, ?3)",
                     WITH(INT(lane->batch_id), INT(lane->size_class), INT(lane->memory_bytes)),
                     err) &&
           query_int(db, "SELECT id FROM lane WHERE batch_id = ? AND size_class = ?",
                     WITH(INT(lane->batch_id), INT(lane->size_class)), &lane->id, err);
}

bool db_lane_next(struct db *db, struct lane_row *lane, struct error *err)
{
    struct rows rows =
        query(db,
              "SELECT lane.id, batch.id, size_class, memory_bytes, bundle_id "
              "FROM batch INDEXED BY batch_by_state CROSS JOIN lane ON batch_id = batch.id "
              "WHERE state = 'running' AND batch.id >= ?1 AND (batch.id > ?1 OR size_class > ?2) "
              "AND EXISTS (SELECT 1 FROM unit WHERE lane_id = lane.id AND position IS NOT NULL) "
              "ORDER BY batch.id, size_class LIMIT 1",
              WITH(INT(lane->batch_id), INT(lane->size_class)));

    *lane = (struct lane_row){0};
    if (rows_next(&rows)) {
        lane->id = rows_int(&rows);
        lane->batch_id = rows_int(&rows);
        lane->size_class = rows_int(&rows);
        lane->memory_bytes = rows_int(&rows);
        lane->bundle_id = rows_int(&rows);
    }
    return rows_end(&rows, err);
}

bool db_unit_add(struct db *db, int64_t id, int64_t lane_id, int wanted, const char *spec,
                 struct error *err)
{
    return query_change_one(
        db,
        "INSERT INTO unit (id, lane_id, state, wanted, position, spec) VALUES (?, ?, 'open', ?, ?, "
        "?)",
        WITH(INT(id), INT(lane_id), INT(wanted), INT(POSITION_FRESH + UNIT_NUMBER(id)), TEXT(spec)),
        err);
}

bool db_unit_add_input(struct db *db, int64_t id, const struct hash *sha256, struct error *err)
{
    return query_run(db, "INSERT OR IGNORE INTO unit_input VALUES (?, ?)",
                     WITH(INT(id), HASH(sha256)), err);
}

static void read_unit(struct rows *rows, struct unit_row *unit)
{
    unit->id = 0;
    if (!rows_next(rows))
        return;
    unit->id = rows_int(rows);
    unit->lane_id = rows_int(rows);
    unit->state = rows_choice(rows, unit_state_names);
    unit->wanted = (int)rows_int(rows);
    unit->position = rows_int(rows);
    rows_bytes(rows, &unit->spec);
}

bool db_unit_get(struct db *db, int64_t id, struct unit_row *unit, struct error *err)
{
    struct rows rows = query(db, SELECT_UNIT "WHERE id = ?", WITH(INT(id)));

    read_unit(&rows, unit);
    return rows_end_found(&rows, "unit", err);
}

bool db_unit_queued_after(struct db *db, int64_t lane_id, int64_t position, struct unit_row *unit,
                          struct error *err)
{
    struct rows rows =
        query(db, SELECT_UNIT "WHERE lane_id = ? AND position > ? ORDER BY position LIMIT 1",
              WITH(INT(lane_id), INT(position)));

    read_unit(&rows, unit);
    return rows_end(&rows, err);
}

bool db_unit_queue(struct db *db, int64_t id, int wanted, int64_t position, struct error *err)
{
    return query_change_one(db,
                            "UPDATE unit SET wanted = ?2, position = iif(?2 > 0, ?3, NULL) WHERE "
                            "id = ?1 AND state = 'open'",
                            WITH(INT(id), INT(wanted), INT(position)), err);
}

bool db_unit_close(struct db *db, int64_t id, enum unit_state state, int64_t seq, struct error *err)
{
    return query_change_one(db,
                            "UPDATE unit SET state = ?2, seq = ?3, wanted = 0, position = NULL "
                            "WHERE id = ?1 AND state = 'open'",
                            WITH(INT(id), TEXT(unit_state_names[state]), INT(seq)), err);
}
