#include "db/accounts.h"

#include "db/query.h"

bool db_account_add(struct db *db, const char *name, int64_t wall_ms, int64_t *id,
                    struct error *err)
{
    return query_insert(db, "INSERT INTO account (name, created_ms) VALUES (?, ?)",
                        WITH(TEXT(name), INT(wall_ms)), id, err);
}

bool db_account_next_id(struct db *db, int64_t *id, struct error *err)
{
    return query_int(db, "SELECT coalesce(max(id), 0) + 1 FROM account", NULL, id, err);
}

bool db_account_name_is_taken(struct db *db, const char *name, bool *is_taken, struct error *err)
{
    return query_exists(db, "SELECT 1 FROM account WHERE name = ?", WITH(TEXT(name)), is_taken,
                        err);
}

bool db_account_name(struct db *db, int64_t id, char name[NAME_BYTES], struct error *err)
{
    struct rows rows = query(db, "SELECT name FROM account WHERE id = ?", WITH(INT(id)));

    if (rows_next(&rows))
        rows_copy_text(&rows, name, NAME_BYTES);
    return rows_end_found(&rows, "account", err);
}

bool db_account_named(struct db *db, const char *name, struct account_row *account,
                      struct error *err)
{
    struct rows rows =
        query(db, "SELECT id, name, is_reserved FROM account WHERE name = ?", WITH(TEXT(name)));

    if (rows_next(&rows)) {
        account->id = rows_int(&rows);
        rows_copy_text(&rows, account->name, sizeof account->name);
        account->is_reserved = rows_int(&rows);
    }
    return rows_end_found(&rows, "account", err) ||
           (err->code == ERR_NOT_FOUND &&
            error_set(err, ERR_NOT_FOUND, "there is no account called %.100s", name));
}
