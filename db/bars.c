#include "db/bars.h"

#include "db/query.h"

#define SUSPECT_COLUMNS "model, driver, host_id, account_id"
#define SUSPECT_VALUES(suspects)                                                                   \
    TEXT((suspects).model[0] ? (suspects).model : NULL), INT_OR_NULL((suspects).driver),           \
        INT_OR_NULL((suspects).host_id), INT_OR_NULL((suspects).account_id)

static void read_suspects(struct rows *rows, struct suspects *suspects)
{
    rows_copy_text(rows, suspects->model, sizeof suspects->model);
    suspects->driver = (int)rows_int(rows);
    suspects->host_id = rows_int(rows);
    suspects->account_id = rows_int(rows);
    suspects->device_id = rows_int(rows);
    suspects->only_unproven = rows_int(rows);
}

bool db_bar_add(struct db *db, struct bar_row *bar, struct error *err)
{
    return query_insert(
        db, "INSERT INTO bar (" SUSPECT_COLUMNS ", reason, created_ms) VALUES (?, ?, ?, ?, ?, ?)",
        WITH(SUSPECT_VALUES(bar->suspects), TEXT(bar->reason), INT(bar->created_ms)), &bar->id,
        err);
}

bool db_bar_remove(struct db *db, int64_t id, struct error *err)
{
    struct rows rows = query(db, "DELETE FROM bar WHERE id = ? RETURNING id", WITH(INT(id)));

    rows_next(&rows);
    return rows_end_found(&rows, "bar", err) &&
           query_run(db, "DELETE FROM recall WHERE bar_id = ?", WITH(INT(id)), err);
}

bool db_bars(struct db *db, struct bar_row **bars, int *count, struct error *err)
{
    struct rows rows = query(
        db, "SELECT id, " SUSPECT_COLUMNS ", 0, 0, reason, created_ms FROM bar ORDER BY id", NULL);

    *bars = NULL;
    for (*count = 0; rows_next(&rows); ++*count) {
        *bars = memory_grow(*bars, *count, sizeof **bars);
        struct bar_row *bar = &(*bars)[*count];

        bar->id = rows_int(&rows);
        read_suspects(&rows, &bar->suspects);
        rows_copy_text(&rows, bar->reason, sizeof bar->reason);
        bar->created_ms = rows_int(&rows);
    }
    return rows_end(&rows, err);
}

bool db_recall_add(struct db *db, const struct recall_row *recall, struct error *err)
{
    return query_run(
        db,
        "INSERT INTO recall (" SUSPECT_COLUMNS
        ", device_id, only_unproven, done, last, bar_id) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        WITH(SUSPECT_VALUES(recall->suspects), INT_OR_NULL(recall->suspects.device_id),
             INT(recall->suspects.only_unproven), INT(recall->done), INT(recall->last),
             INT_OR_NULL(recall->bar_id)),
        err);
}

bool db_recall_next(struct db *db, int64_t id, struct recall_row *recall, struct error *err)
{
    struct rows rows =
        query(db,
              "SELECT id, " SUSPECT_COLUMNS
              ", device_id, only_unproven, done, last, bar_id FROM recall WHERE id > ? ORDER BY id",
              WITH(INT(id)));

    recall->id = 0;
    if (rows_next(&rows)) {
        recall->id = rows_int(&rows);
        read_suspects(&rows, &recall->suspects);
        recall->done = rows_int(&rows);
        recall->last = rows_int(&rows);
        recall->bar_id = rows_int(&rows);
    }
    return rows_end(&rows, err) && (recall->id || !id || db_recall_next(db, 0, recall, err));
}

bool db_recall_advance(struct db *db, const struct recall_row *recall, struct error *err)
{
    if (recall->done >= recall->last)
        return query_change_one(db, "DELETE FROM recall WHERE id = ?", WITH(INT(recall->id)), err);
    return query_change_one(db, "UPDATE recall SET done = ?2 WHERE id = ?1",
                            WITH(INT(recall->id), INT(recall->done)), err);
}

bool db_recall_stretch(struct db *db, const struct recall_row *recall, int64_t count,
                       int64_t *end_id, struct error *err)
{
    return query_int(db,
                     "SELECT coalesce((SELECT id FROM task WHERE id > ?1 AND id <= ?2 "
                     "ORDER BY id LIMIT 1 OFFSET ?3), ?2)",
                     WITH(INT(recall->done), INT(recall->last), INT(count)), end_id, err);
}

bool db_recall_find(struct db *db, const struct recall_row *recall, int64_t end_id,
                    int64_t *task_id, struct error *err)
{
    return query_int(
        db,
        "SELECT id FROM task NOT INDEXED WHERE id > ?6 AND id <= ?7 "
        "AND (?5 IS NULL OR device_id = ?5) AND (?4 IS NULL OR account_id = ?4) "
        "AND (?3 IS NULL OR host_id = ?3) AND (?2 IS NULL OR driver = ?2) "
        "AND (?1 IS NULL OR model = ?1 COLLATE NOCASE) AND standing < ?8 "
        "AND state IN ('leased', 'expired', 'reported', 'agreed') ORDER BY id",
        WITH(SUSPECT_VALUES(recall->suspects), INT_OR_NULL(recall->suspects.device_id),
             INT(recall->done), INT(end_id),
             INT(recall->suspects.only_unproven ? STANDING_PROVEN : STANDING_REFEREE + 1)),
        task_id, err);
}
