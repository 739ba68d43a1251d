#include "db/query.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool store_failed(struct db *db, struct error *err)
{
    return error_set(err, ERR_STORE, "the database failed: %s", sqlite3_errmsg(db->handle));
}

static int prepare(struct db *db, const char *sql, sqlite3_stmt **statement)
{
    size_t slot = (uintptr_t)sql / 8 % STATEMENT_SLOTS;
    int result = SQLITE_OK;

    for (int tried = 0; db->prepared[slot].sql && db->prepared[slot].sql != sql;
         slot = (slot + 1) % STATEMENT_SLOTS)
        if (++tried == STATEMENT_SLOTS)
            abort(); /* db/ has outgrown STATEMENT_SLOTS */
    db->prepared[slot].sql = sql;
    if (!db->prepared[slot].statement)
        result = sqlite3_prepare_v3(db->handle, sql, -1, SQLITE_PREPARE_PERSISTENT,
                                    &db->prepared[slot].statement, NULL);
    *statement = db->prepared[slot].statement;
    return result;
}

static int bind(sqlite3_stmt *statement, int place, const struct bound *value)
{
    switch (value->kind) {
    case BOUND_INTEGER:
        return sqlite3_bind_int64(statement, place, value->integer);
    case BOUND_REAL:
        return sqlite3_bind_double(statement, place, *(const double *)value->bytes);
    case BOUND_TEXT:
        return sqlite3_bind_text(statement, place, value->bytes, -1, SQLITE_STATIC);
    case BOUND_BLOB:
        return sqlite3_bind_blob64(statement, place, value->bytes, (uint64_t)value->integer,
                                   SQLITE_STATIC);
    default:
        return sqlite3_bind_null(statement, place);
    }
}

struct rows query(struct db *db, const char *sql, const struct bound *values)
{
    struct rows rows = {.db = db};

    rows.result = prepare(db, sql, &rows.statement);
    for (int i = 0; rows.result == SQLITE_OK && values && values[i].kind != BOUND_END; i++)
        rows.result = bind(rows.statement, i + 1, &values[i]);
    return rows;
}

bool rows_next(struct rows *rows)
{
    if (rows->result == SQLITE_OK || rows->result == SQLITE_ROW)
        rows->result = sqlite3_step(rows->statement);
    rows->column = 0;
    return rows->result == SQLITE_ROW;
}

bool rows_end(struct rows *rows, struct error *err)
{
    const bool ok = rows->result == SQLITE_OK || rows->result == SQLITE_ROW ||
                    rows->result == SQLITE_DONE || store_failed(rows->db, err);

    sqlite3_reset(rows->statement);
    return ok;
}

bool rows_end_found(struct rows *rows, const char *what, struct error *err)
{
    return rows_end(rows, err) && (rows->result == SQLITE_ROW ||
                                   error_set(err, ERR_NOT_FOUND, "there is no such %s", what));
}

int64_t rows_int(struct rows *rows)
{
    return sqlite3_column_int64(rows->statement, rows->column++);
}

double rows_real(struct rows *rows)
{
    return sqlite3_column_double(rows->statement, rows->column++);
}

const char *rows_text(struct rows *rows)
{
    const unsigned char *text = sqlite3_column_text(rows->statement, rows->column++);

    return text ? (const char *)text : "";
}

void rows_copy_text(struct rows *rows, char *text, size_t size)
{
    text_copy_printable(text, size, rows_text(rows));
}

void rows_bytes(struct rows *rows, struct text *bytes)
{
    const void *blob = sqlite3_column_blob(rows->statement, rows->column);

    text_clear(bytes);
    text_add(bytes, blob, (size_t)sqlite3_column_bytes(rows->statement, rows->column++));
}

void rows_fixed(struct rows *rows, void *bytes, size_t size)
{
    const void *blob = sqlite3_column_blob(rows->statement, rows->column);

    if ((size_t)sqlite3_column_bytes(rows->statement, rows->column++) == size)
        memcpy(bytes, blob, size);
    else
        memset(bytes, 0, size);
}

int rows_choice(struct rows *rows, const char *const *names)
{
    const int choice = names_find(names, rows_text(rows));

    if (choice < 0)
        rows->result = SQLITE_CORRUPT;
    return GREATER(choice, 0);
}

bool query_run(struct db *db, const char *sql, const struct bound *values, struct error *err)
{
    struct rows rows = query(db, sql, values);

    rows_next(&rows);
    return rows_end(&rows, err);
}

bool query_change_one(struct db *db, const char *sql, const struct bound *values, struct error *err)
{
    return query_run(db, sql, values, err) &&
           (sqlite3_changes(db->handle) == 1 ||
            error_set(err, ERR_STORE, "a row was not in the state expected by: %.80s", sql));
}

bool query_insert(struct db *db, const char *sql, const struct bound *values, int64_t *id,
                  struct error *err)
{
    const bool ok = query_change_one(db, sql, values, err);

    *id = sqlite3_last_insert_rowid(db->handle);
    return ok;
}

bool query_int(struct db *db, const char *sql, const struct bound *values, int64_t *integer,
               struct error *err)
{
    struct rows rows = query(db, sql, values);

    *integer = rows_next(&rows) ? rows_int(&rows) : 0;
    return rows_end(&rows, err);
}

bool query_exists(struct db *db, const char *sql, const struct bound *values, bool *exists,
                  struct error *err)
{
    struct rows rows = query(db, sql, values);

    *exists = rows_next(&rows);
    return rows_end(&rows, err);
}

bool query_script(struct db *db, const char *sql, struct error *err)
{
    return sqlite3_exec(db->handle, sql, NULL, NULL, NULL) == SQLITE_OK || store_failed(db, err);
}
