#include "db/accounts.h"

#include "db/query.h"

const char *const token_role_names[] = {"admin", "host", "account", NULL};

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

bool db_token_add(struct db *db, const struct hash *hash, const struct token_row *token,
                  int64_t wall_ms, struct error *err)
{
    return query_change_one(
        db,
        "INSERT INTO token (sha256, role, account_id, host_id, created_ms) VALUES (?, ?, ?, ?, ?)",
        WITH(HASH(hash), TEXT(token_role_names[token->role]), INT(token->account_id),
             INT_OR_NULL(token->host_id), INT(wall_ms)),
        err);
}

bool db_token_find(struct db *db, const struct hash *hash, struct token_row *token,
                   struct error *err)
{
    struct rows rows =
        query(db, "SELECT role, account_id, host_id FROM token WHERE sha256 = ?", WITH(HASH(hash)));

    if (rows_next(&rows)) {
        token->role = rows_choice(&rows, token_role_names);
        token->account_id = rows_int(&rows);
        token->host_id = rows_int(&rows);
    }
    return rows_end_found(&rows, "token", err);
}
