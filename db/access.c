#include "db/access.h"

#include "db/query.h"

bool db_batch_of_account_before(struct db *db, int64_t account_id, int64_t id, int64_t *found_id,
                                struct error *err)
{
    return query_int(db,
                     "SELECT id FROM batch INDEXED BY batch_of_account "
                     "WHERE opened_ms IS NOT NULL AND account_id = ? AND id < ? ORDER BY id DESC",
                     WITH(INT(account_id), INT(id)), found_id, err);
}

bool db_batch_public_before(struct db *db, int64_t id, int64_t *found_id, struct error *err)
{
    return query_int(db,
                     "SELECT id FROM batch INDEXED BY batch_public "
                     "WHERE opened_ms IS NOT NULL AND is_public AND id < ? ORDER BY id DESC",
                     WITH(INT(id)), found_id, err);
}

bool db_batch_set_public(struct db *db, int64_t id, bool is_public, struct error *err)
{
    return query_change_one(db, "UPDATE batch SET is_public = ?2 WHERE id = ?1",
                            WITH(INT(id), INT(is_public)), err);
}

bool db_account_add_file(struct db *db, int64_t account_id, const struct hash *sha256,
                         struct error *err)
{
    return query_run(db, "INSERT OR IGNORE INTO account_file VALUES (?, ?)",
                     WITH(HASH(sha256), INT(account_id)), err);
}

bool db_account_has_file(struct db *db, int64_t account_id, const struct hash *sha256,
                         bool *has_file, struct error *err)
{
    return query_exists(db,
                        "SELECT 1 FROM account_file WHERE sha256 = ?1 AND account_id = ?2 "
                        "UNION ALL SELECT 1 FROM bundle_file WHERE sha256 = ?1",
                        WITH(HASH(sha256), INT(account_id)), has_file, err);
}
