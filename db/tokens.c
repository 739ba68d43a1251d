#include "db/tokens.h"

#include <string.h>

#include "db/query.h"

#define SELECT_TOKEN                                                                               \
    "SELECT sha256, role, account_id, host_id, is_issued, sees_all, expires_ms, most_uses, "       \
    "use_count, label, created_ms FROM token "
#define NEXT_BY_HASH " AND sha256 > ?2 ORDER BY sha256"

const char *const token_role_names[] = {"none",   "admin",   "submitter", "reader", "monitor",
                                        "invite", "account", "host",      NULL};

bool db_token_add(struct db *db, const struct hash *hash, const struct token_row *token,
                  int64_t wall_ms, struct error *err)
{
    const bool is_issued = token->is_issued || token->role == TOKEN_ADMIN;

    return query_change_one(
               db,
               "INSERT INTO token (sha256, role, account_id, host_id, created_ms, is_issued, "
               "sees_all, expires_ms, most_uses, label) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
               WITH(HASH(hash), TEXT(token_role_names[token->role]), INT(token->account_id),
                    INT_OR_NULL(token->host_id), INT(wall_ms), INT(is_issued), INT(token->sees_all),
                    INT(token->expires_ms), INT(token->most_uses), TEXT(token->label)),
               err) &&
           (!is_issued || query_change_one(db, "UPDATE account SET is_reserved = 1 WHERE id = ?",
                                           WITH(INT(token->account_id)), err));
}

static bool read_token(struct rows rows, struct token_row *token, struct error *err)
{
    if (rows_next(&rows)) {
        rows_fixed(&rows, &token->hash, sizeof token->hash);
        token->role = rows_choice(&rows, token_role_names);
        token->account_id = rows_int(&rows);
        token->host_id = rows_int(&rows);
        token->is_issued = rows_int(&rows);
        token->sees_all = rows_int(&rows);
        token->expires_ms = rows_int(&rows);
        token->most_uses = rows_int(&rows);
        token->use_count = rows_int(&rows);
        rows_copy_text(&rows, token->label, sizeof token->label);
        token->created_ms = rows_int(&rows);
    }
    return rows_end_found(&rows, "token", err);
}

bool db_token_find(struct db *db, const struct hash *hash, struct token_row *token,
                   struct error *err)
{
    return read_token(query(db, SELECT_TOKEN "WHERE sha256 = ?", WITH(HASH(hash))), token, err);
}

bool db_token_find_id(struct db *db, const struct hash *id, struct token_row *token,
                      struct error *err)
{
    struct hash last;

    memset(&last, 0xff, sizeof last);
    memcpy(&last, id, TOKEN_ID_BYTES);
    return read_token(query(db, SELECT_TOKEN "WHERE sha256 BETWEEN ? AND ?",
                            WITH(BLOB(id, TOKEN_ID_BYTES), HASH(&last))),
                      token, err);
}

bool db_token_count_use(struct db *db, const struct hash *hash, struct error *err)
{
    return query_change_one(db,
                            "UPDATE token SET use_count = use_count + 1 "
                            "WHERE sha256 = ? AND (most_uses = 0 OR use_count < most_uses)",
                            WITH(HASH(hash)), err);
}

bool db_token_following(struct db *db, enum token_scope scope, int64_t holder_id,
                        struct token_row *token, struct error *err)
{
    static const char *const statements[] = {
        [TOKENS_ISSUED] = SELECT_TOKEN "INDEXED BY token_issued WHERE is_issued" NEXT_BY_HASH,
        [TOKENS_OF_ACCOUNT] =
            SELECT_TOKEN "INDEXED BY token_of_account WHERE account_id = ?1" NEXT_BY_HASH,
        [TOKENS_OF_PERSON] = SELECT_TOKEN
        "INDEXED BY token_of_person WHERE account_id = ?1 AND host_id IS NULL" NEXT_BY_HASH,
        [TOKENS_OF_HOST] = SELECT_TOKEN "INDEXED BY token_of_host WHERE host_id = ?1" NEXT_BY_HASH,
    };
    const struct hash after = token->hash;

    return read_token(query(db, statements[scope], WITH(INT(holder_id), HASH(&after))), token, err);
}

bool db_tokens_count_of_person(struct db *db, int64_t account_id, int64_t *count, struct error *err)
{
    return query_int(db,
                     "SELECT count(*) FROM token INDEXED BY token_of_person "
                     "WHERE account_id = ? AND host_id IS NULL",
                     WITH(INT(account_id)), count, err);
}

bool db_tokens_drop_spent(struct db *db, int64_t account_id, int64_t wall_ms, struct error *err)
{
    return query_run(db,
                     "DELETE FROM token INDEXED BY token_of_person "
                     "WHERE account_id = ?1 AND host_id IS NULL AND "
                     "(expires_ms BETWEEN 1 AND ?2 OR most_uses BETWEEN 1 AND use_count)",
                     WITH(INT(account_id), INT(wall_ms)), err);
}

bool db_tokens_have_admin(struct db *db, bool *has_admin, struct error *err)
{
    return query_exists(db,
                        "SELECT 1 FROM token INDEXED BY token_lasting_admin "
                        "WHERE role = 'admin' AND expires_ms = 0",
                        NULL, has_admin, err);
}

bool db_token_revoke(struct db *db, const struct hash *hash, int64_t wall_ms, struct error *err)
{
    return query_run(db,
                     "UPDATE host SET is_revoked = 1, is_online = 0, "
                     "lease_end_clock = min(lease_end_clock, 0) "
                     "WHERE id = (SELECT host_id FROM token WHERE sha256 = ?)",
                     WITH(HASH(hash)), err) &&
           query_run(db, "DELETE FROM token WHERE sha256 = ?", WITH(HASH(hash)), err) &&
           query_run(db, "INSERT OR IGNORE INTO revoked_token VALUES (?, ?)",
                     WITH(HASH(hash), INT(wall_ms)), err);
}

bool db_token_is_revoked(struct db *db, const struct hash *hash, bool *is_revoked,
                         struct error *err)
{
    return query_exists(db, "SELECT 1 FROM revoked_token WHERE sha256 = ?", WITH(HASH(hash)),
                        is_revoked, err);
}
