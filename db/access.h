/* Whose batches and files are whose. */
#pragma once

#include "common/hash.h"
#include "db/db.h"

/* Each gives the newest such batch that is older than `id` and is not hidden, or 0. */
bool db_batch_of_account_before(struct db *db, int64_t account_id, int64_t id, int64_t *found_id,
                                struct error *err);
bool db_batch_public_before(struct db *db, int64_t id, int64_t *found_id, struct error *err);
bool db_batch_set_public(struct db *db, int64_t id, bool is_public, struct error *err);

/* Records that the account has sent the bytes of a file that is stored. */
bool db_account_add_file(struct db *db, int64_t account_id, const struct hash *sha256,
                         struct error *err);
/* Whether it has, or the file is in a published bundle. */
bool db_account_has_file(struct db *db, int64_t account_id, const struct hash *sha256,
                         bool *has_file, struct error *err);
