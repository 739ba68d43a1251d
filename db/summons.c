#include "db/summons.h"

#include "db/query.h"

#define SELECT_SUMMONS "SELECT unit_id, device_id, until_clock FROM summons "

bool db_summons_put(struct db *db, const struct summons_row *summons, struct error *err)
{
    return query_run(
        db, "INSERT OR REPLACE INTO summons VALUES (?, ?, ?)",
        WITH(INT(summons->unit_id), INT_OR_NULL(summons->device_id), INT(summons->until_clock)),
        err);
}

bool db_summons_remove(struct db *db, int64_t unit_id, struct error *err)
{
    return query_run(db, "DELETE FROM summons WHERE unit_id = ?", WITH(INT(unit_id)), err);
}

static bool read_summons(struct rows rows, struct summons_row *summons, struct error *err)
{
    *summons = (struct summons_row){0};
    if (rows_next(&rows)) {
        summons->unit_id = rows_int(&rows);
        summons->device_id = rows_int(&rows);
        summons->until_clock = rows_int(&rows);
    }
    return rows_end(&rows, err);
}

bool db_summons_of_unit(struct db *db, int64_t unit_id, struct summons_row *summons,
                        struct error *err)
{
    return read_summons(query(db, SELECT_SUMMONS "WHERE unit_id = ?", WITH(INT(unit_id))), summons,
                        err);
}

bool db_summons_of_device(struct db *db, int64_t device_id, struct summons_row *summons,
                          struct error *err)
{
    return read_summons(
        query(db, SELECT_SUMMONS "WHERE device_id = ? ORDER BY until_clock", WITH(INT(device_id))),
        summons, err);
}

bool db_summons_ended(struct db *db, int64_t now_clock, struct summons_row *summons,
                      struct error *err)
{
    return read_summons(query(db, SELECT_SUMMONS "WHERE until_clock <= ? ORDER BY until_clock",
                              WITH(INT(now_clock))),
                        summons, err);
}

bool db_summons_unanswerable(struct db *db, int64_t batch_id, int64_t *unit_id, struct error *err)
{
    return query_int(db,
                     "SELECT unit_id FROM (SELECT unit_id, device_id FROM summons WHERE unit_id > "
                     "?1 << 32 AND unit_id < (?1 + 1) << 32 LIMIT 100) CROSS JOIN unit ON "
                     "unit.id = unit_id WHERE device_id IS NULL AND wanted = 0",
                     WITH(INT(batch_id)), unit_id, err);
}

bool db_summons_hasten(struct db *db, int64_t device_id, struct error *err)
{
    return query_run(db,
                     "UPDATE summons SET until_clock = 0 WHERE unit_id IN (SELECT unit_id FROM "
                     "summons WHERE device_id IS ? AND until_clock > 0 "
                     "ORDER BY until_clock DESC LIMIT 4096)",
                     WITH(INT_OR_NULL(device_id)), err);
}
