/* Published bundles, stored files, and who may read them. */
#pragma once

#include "common/manifest.h"
#include "db/db.h"

#define DISTRUST_BYTES 96

struct bundle_row {
    int64_t id, version;
    char app[NAME_BYTES];
    struct hash sha256;
};

/* Each gives the latest version that matches. */
bool db_bundle_of_app(struct db *db, const char *app, struct bundle_row *bundle, struct error *err);
bool db_bundle_of_hash(struct db *db, const struct hash *sha256, struct bundle_row *bundle,
                       struct error *err);
/* Either text may be NULL. */
bool db_bundle_texts(struct db *db, int64_t id, struct text *manifest, struct text *signature,
                     struct error *err);
/* Empty while the bundle may run, and otherwise why not, as in "it is revoked". */
bool db_bundle_distrust(struct db *db, int64_t id, char distrust[DISTRUST_BYTES],
                        struct error *err);
/* For every version with that hash. The signature must be trusted, as the bundle then is. */
bool db_bundle_sign_again(struct db *db, const struct hash *sha256, const struct text *signature,
                          struct error *err);
/* Sets the row's id. Its files must be stored. */
bool db_bundle_add(struct db *db, struct bundle_row *bundle, const struct manifest *manifest,
                   const struct text *text, const struct text *signature, int64_t wall_ms,
                   struct error *err);

bool db_file_add(struct db *db, const struct file_ref *file, int64_t wall_ms, struct error *err);
bool db_file_size(struct db *db, const struct hash *sha256, int64_t *size_bytes, struct error *err);

/* Whether a task that the host holds needs this. */
bool db_host_needs_bundle(struct db *db, int64_t host_id, const struct hash *sha256, bool *needs,
                          struct error *err);
bool db_host_needs_file(struct db *db, int64_t host_id, const struct hash *sha256, bool *needs,
                        struct error *err);
