#include "db/bundles.h"

#include "db/query.h"

#define SELECT_BUNDLE "SELECT id, version, app, sha256 FROM bundle "
#define HELD_BY_HOST "task.host_id = ?1 AND task.state = 'leased'"

static bool read_bundle(struct rows rows, struct bundle_row *bundle, struct error *err)
{
    if (rows_next(&rows)) {
        bundle->id = rows_int(&rows);
        bundle->version = rows_int(&rows);
        rows_copy_text(&rows, bundle->app, sizeof bundle->app);
        rows_fixed(&rows, &bundle->sha256, sizeof bundle->sha256);
    }
    return rows_end_found(&rows, "bundle", err);
}

bool db_bundle_of_app(struct db *db, const char *app, struct bundle_row *bundle, struct error *err)
{
    return read_bundle(
        query(db, SELECT_BUNDLE "WHERE app = ? ORDER BY version DESC", WITH(TEXT(app))), bundle,
        err);
}

bool db_bundle_of_hash(struct db *db, const struct hash *sha256, struct bundle_row *bundle,
                       struct error *err)
{
    return read_bundle(
        query(db, SELECT_BUNDLE "WHERE sha256 = ? ORDER BY id DESC", WITH(HASH(sha256))), bundle,
        err);
}

bool db_bundle_texts(struct db *db, int64_t id, struct text *manifest, struct text *signature,
                     struct error *err)
{
    struct rows rows =
        query(db, "SELECT manifest, signature FROM bundle WHERE id = ?", WITH(INT(id)));

    if (rows_next(&rows)) {
        if (manifest)
            rows_bytes(&rows, manifest);
        rows.column = 1;
        if (signature)
            rows_bytes(&rows, signature);
    }
    return rows_end_found(&rows, "bundle", err);
}

bool db_bundle_distrust(struct db *db, int64_t id, char distrust[DISTRUST_BYTES], struct error *err)
{
    struct rows rows = query(db, "SELECT distrust FROM bundle WHERE id = ?", WITH(INT(id)));

    distrust[0] = '\0';
    if (rows_next(&rows))
        rows_copy_text(&rows, distrust, DISTRUST_BYTES);
    return rows_end_found(&rows, "bundle", err);
}

bool db_bundle_sign_again(struct db *db, const struct hash *sha256, const struct text *signature,
                          struct error *err)
{
    return query_run(db, "UPDATE bundle SET signature = ?, distrust = '' WHERE sha256 = ?",
                     WITH(BLOB(signature->bytes, signature->size), HASH(sha256)), err);
}

bool db_bundle_add(struct db *db, struct bundle_row *bundle, const struct manifest *manifest,
                   const struct text *text, const struct text *signature, int64_t wall_ms,
                   struct error *err)
{
    bool ok = query_insert(db,
                           "INSERT INTO bundle (app, version, sha256, published_ms, signature, "
                           "manifest) VALUES (?, ?, ?, ?, ?, ?)",
                           WITH(TEXT(bundle->app), INT(bundle->version), HASH(&bundle->sha256),
                                INT(wall_ms), BLOB(signature->bytes, signature->size),
                                BLOB(text->bytes, text->size)),
                           &bundle->id, err);

    for (int i = 0; ok && i < manifest->file_count; i++)
        ok = query_run(db, "INSERT OR IGNORE INTO bundle_file VALUES (?, ?)",
                       WITH(INT(bundle->id), HASH(&manifest->files[i].ref.sha256)), err);
    return ok;
}

bool db_file_add(struct db *db, const struct file_ref *file, int64_t wall_ms, struct error *err)
{
    return query_run(db, "INSERT OR IGNORE INTO file VALUES (?, ?, ?)",
                     WITH(HASH(&file->sha256), INT(file->size_bytes), INT(wall_ms)), err);
}

bool db_file_size(struct db *db, const struct hash *sha256, int64_t *size_bytes, struct error *err)
{
    struct rows rows =
        query(db, "SELECT size_bytes FROM file WHERE sha256 = ?", WITH(HASH(sha256)));

    *size_bytes = rows_next(&rows) ? rows_int(&rows) : 0;
    return rows_end_found(&rows, "file", err);
}

bool db_host_needs_bundle(struct db *db, int64_t host_id, const struct hash *sha256, bool *needs,
                          struct error *err)
{
    return query_exists(db,
                        "SELECT 1 FROM task CROSS JOIN batch ON batch.id = task.unit_id >> 32 "
                        "CROSS JOIN bundle ON bundle.id = batch.bundle_id WHERE " HELD_BY_HOST
                        " AND bundle.sha256 = ?2",
                        WITH(INT(host_id), HASH(sha256)), needs, err);
}

bool db_host_needs_file(struct db *db, int64_t host_id, const struct hash *sha256, bool *needs,
                        struct error *err)
{
    return query_exists(
        db,
        "SELECT 1 FROM task CROSS JOIN batch ON batch.id = task.unit_id >> 32 WHERE " HELD_BY_HOST
        " AND ("
        "EXISTS (SELECT 1 FROM unit_input WHERE unit_id = task.unit_id AND sha256 = ?2) OR "
        "EXISTS (SELECT 1 FROM bundle_file WHERE bundle_id = batch.bundle_id AND sha256 = ?2))",
        WITH(INT(host_id), HASH(sha256)), needs, err);
}
