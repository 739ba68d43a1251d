/* What backups, restores and checks ask of a database. Unless it says otherwise, a function here
 * works on every released format, since a backup may come before an upgrade. */
#pragma once

#include "common/hash.h"
#include "db/invariants.h"

/* Opens for reading, and refuses what is not a lull database or is from a later version. */
bool db_open_unchanged(const char *path, struct db **db, bool *is_current, struct error *err);
/* Writes the database as of one moment to a new file that stands alone. It is not synced. */
bool db_snapshot(struct db *db, const char *path, struct error *err);

/* Every page and row is well formed. Quicker than db_check_integrity, which also reads indexes. */
bool db_check_pages(struct db *db, struct error *err);
bool db_check_integrity(struct db *db, breach_visitor *visit, void *context, struct error *err);
/* Of the current format only: names each table or index that is missing. */
bool db_check_schema(struct db *db, breach_visitor *visit, void *context, struct error *err);
/* Foreign keys, and the inputs that units name. */
bool db_check_references(struct db *db, breach_visitor *visit, void *context, struct error *err);

bool db_file_is_listed(struct db *db, const struct hash *sha256, bool *is_listed,
                       struct error *err);

struct stored_result {
    int64_t unit_id, task_id;
    struct text outputs;
};

/* Steps through the results of all batches. Start from {0}, and free the text. At the end, *found
 * is false. */
bool db_result_next(struct db *db, struct stored_result *result, bool *found, struct error *err);

struct signed_bundle {
    int64_t id, version;
    char app[NAME_BYTES];
    struct hash sha256;
    struct text manifest, signature;
};

/* Likewise. */
bool db_bundle_next(struct db *db, struct signed_bundle *bundle, bool *found, struct error *err);
bool db_bundle_has_file(struct db *db, int64_t id, const struct file_ref *file, bool *has_file,
                        struct error *err);
