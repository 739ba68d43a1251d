#include "db/units.h"

#include "db/query.h"

#define SELECT_UNIT "SELECT id, lane_id, state, wanted, position, marks, spec FROM unit "
/* One statement for many rows keeps its place in the table and the index, which halves the cost. */
#define ROWS_AT_ONCE 16
#define INSERT_UNITS "INSERT OR FAIL INTO unit (id, position, wanted, lane_id, spec, state) VALUES "
#define ROW(n) "(?1 + " #n ", ?2 + " #n ", ?3, ?, ?, 'open')"
#define ROWS(n) ROW(n) "," ROW((n) + 1) "," ROW((n) + 2) "," ROW((n) + 3)

static const char *const state_names[] = {"open", "valid", "failed", "cancelled", NULL};

static bool add_rows(struct db *db, int64_t first_id, int wanted, const struct fresh_unit *units,
                     int count, struct error *err)
{
    struct bound values[3 + 2 * ROWS_AT_ONCE + 1] = {
        INT(first_id), INT(POSITION_FRESH + UNIT_NUMBER(first_id)), INT(wanted)};

    for (int i = 0; i < count; i++) {
        values[3 + 2 * i] = (struct bound)INT(units[i].lane_id);
        values[4 + 2 * i] = (struct bound)TEXT(units[i].spec);
    }
    return query_run(db,
                     count == 1 ? INSERT_UNITS ROW(0)
                                : INSERT_UNITS ROWS(0) "," ROWS(4) "," ROWS(8) "," ROWS(12),
                     values, err);
}

bool db_units_add(struct db *db, int64_t first_id, int wanted, const struct fresh_unit *units,
                  int count, struct error *err)
{
    for (int done = 0, step; done < count; done += step) {
        step = count - done >= ROWS_AT_ONCE ? ROWS_AT_ONCE : 1;
        if (!add_rows(db, first_id + done, wanted, units + done, step, err))
            return false;
    }
    return true;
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
    unit->state = rows_choice(rows, state_names);
    unit->wanted = (int)rows_int(rows);
    unit->position = rows_int(rows);
    unit->marks = (unsigned)rows_int(rows);
    rows_bytes(rows, &unit->spec);
}

bool db_unit_get(struct db *db, int64_t id, struct unit_row *unit, struct error *err)
{
    struct rows rows = query(db, SELECT_UNIT "WHERE id = ?", WITH(INT(id)));

    read_unit(&rows, unit);
    return rows_end_found(&rows, "unit", err);
}

static bool read_nearest(struct rows rows, struct unit_row *unit, struct error *err)
{
    read_unit(&rows, unit);
    return rows_end(&rows, err);
}

bool db_unit_queued_after(struct db *db, int64_t lane_id, int64_t position, struct unit_row *unit,
                          struct error *err)
{
    return read_nearest(query(db,
                              SELECT_UNIT "WHERE lane_id = ? AND position > ? ORDER BY position",
                              WITH(INT(lane_id), INT(position))),
                        unit, err);
}

bool db_unit_queued_before(struct db *db, int64_t lane_id, int64_t position, struct unit_row *unit,
                           struct error *err)
{
    return read_nearest(
        query(db, SELECT_UNIT "WHERE lane_id = ? AND position < ? ORDER BY position DESC",
              WITH(INT(lane_id), INT(position))),
        unit, err);
}

bool db_unit_queue(struct db *db, int64_t id, int wanted, int64_t position, struct error *err)
{
    return query_change_one(
        db, "UPDATE OR FAIL unit SET wanted = ?2, position = ?3 WHERE id = ?1 AND state = 'open'",
        WITH(INT(id), INT(wanted), INT(position)), err);
}

bool db_unit_close(struct db *db, int64_t id, enum unit_state state, int64_t seq, struct error *err)
{
    return query_change_one(
        db,
        "UPDATE OR FAIL unit SET state = ?2, seq = ?3, wanted = 0, position = NULL "
        "WHERE id = ?1 AND state = 'open'",
        WITH(INT(id), TEXT(state_names[state]), INT_OR_NULL(seq)), err);
}

bool db_unit_mark(struct db *db, int64_t id, unsigned marks, struct error *err)
{
    return query_change_one(db, "UPDATE OR FAIL unit SET marks = ?2 WHERE id = ?1",
                            WITH(INT(id), INT(marks)), err);
}

bool db_unit_withdraw(struct db *db, int64_t id, struct error *err)
{
    return query_change_one(
        db,
        "UPDATE unit SET state = 'open', position = 0, marks = 0 WHERE id = ? AND state = 'valid'",
        WITH(INT(id)), err);
}

bool db_unit_reopen(struct db *db, int64_t id, struct error *err)
{
    return query_change_one(db,
                            "UPDATE unit SET state = 'open', position = 0, marks = 0 WHERE id = ? "
                            "AND state = 'failed'",
                            WITH(INT(id)), err) &&
           query_run(db,
                     "UPDATE task SET state = 'cancelled' "
                     "WHERE unit_id = ? AND state IN ('reported', 'errored')",
                     WITH(INT(id)), err);
}

bool db_units_move(struct db *db, int64_t from_id, int64_t to_id, int64_t count, struct error *err)
{
    const struct bound *values = WITH(INT(from_id), INT(to_id), INT(count));

    return query_run(db,
                     "UPDATE unit SET id = id - ?1 + ?2, "
                     "position = position - (?1 & 0xffffffff) + (?2 & 0xffffffff), "
                     "lane_id = (SELECT new.id FROM lane AS old CROSS JOIN lane AS new "
                     "ON new.batch_id = ?2 >> 32 AND new.size_class = old.size_class "
                     "WHERE old.id = lane_id) WHERE id >= ?1 AND id < ?1 + ?3",
                     values, err) &&
           query_run(db,
                     "UPDATE unit_input SET unit_id = unit_id - ?1 + ?2 "
                     "WHERE unit_id >= ?1 AND unit_id < ?1 + ?3",
                     values, err);
}
