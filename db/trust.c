#include "db/trust.h"

#include <stdlib.h>

#include "db/query.h"

#define SELECT_SOURCE "SELECT text, signature, successor_signature FROM trust "
#define WHOLE(text) BLOB(text_string(text), (text)->size)

bool db_trust_latest(struct db *db, struct trust_row *row, struct error *err)
{
    struct rows rows =
        query(db, "SELECT serial, expires_ms FROM trust ORDER BY serial DESC LIMIT 1", NULL);

    *row = (struct trust_row){0};
    if (rows_next(&rows)) {
        row->serial = rows_int(&rows);
        row->expires_ms = rows_int(&rows);
    }
    return rows_end(&rows, err);
}

static bool read_source(struct rows rows, struct signed_trust *source, struct error *err)
{
    if (rows_next(&rows)) {
        rows_bytes(&rows, &source->text);
        rows_bytes(&rows, &source->signature);
        rows_bytes(&rows, &source->successor_signature);
    }
    return rows_end_found(&rows, "trust file", err);
}

static bool check_table(struct db *db, struct error *err)
{
    bool exists;

    return query_exists(db, "SELECT 1 FROM sqlite_schema WHERE name = 'trust'", NULL, &exists,
                        err) &&
           (exists || error_set(err, ERR_NOT_FOUND, "there is no such trust file"));
}

static bool read_latest(struct db *db, struct signed_trust *source, struct error *err)
{
    return read_source(query(db, SELECT_SOURCE "ORDER BY serial DESC LIMIT 1", NULL), source, err);
}

bool db_trust_load(struct db *db, struct trust *trust, struct error *err)
{
    struct signed_trust source = {0};
    struct project_row project;

    *trust = (struct trust){0};
    if (!db_project_get(db, &project, err))
        return false;
    const bool ok = check_table(db, err) && read_latest(db, &source, err)
                        ? trust_file_parse(&source, &trust->file, err)
                        : err->code == ERR_NOT_FOUND;
    trust->root = trust->file ? trust->file->root : project.root;
    signed_trust_free(&source);
    return ok;
}

bool db_trust_after(struct db *db, int64_t serial, struct signed_trust *source, struct error *err)
{
    return check_table(db, err) &&
           read_source(query(db, SELECT_SOURCE "WHERE serial > ? ORDER BY serial LIMIT 1",
                             WITH(INT(serial))),
                       source, err);
}

bool db_trust_for_root(struct db *db, const char *root_id, struct signed_trust *source,
                       struct error *err)
{
    return read_source(query(db, SELECT_SOURCE "WHERE retired_root = ?", WITH(TEXT(root_id))),
                       source, err) ||
           (err->code == ERR_NOT_FOUND && read_latest(db, source, err));
}

bool db_trust_add(struct db *db, const struct trust_file *file, struct error *err)
{
    const struct word signer = minisign_key_id(file->signer.id),
                      root = minisign_key_id(file->root.id);
    const struct signed_trust *source = &file->source;
    bool is_retired;

    if (!query_exists(db, "SELECT 1 FROM trust WHERE retired_root = ?", WITH(TEXT(root.text)),
                      &is_retired, err))
        return false;
    /* Each key leads to one hand-over, so the chain may have no loop. */
    if (is_retired)
        return error_set(err, ERR_CONFLICT, "%s was the root key before, and cannot be so again",
                         root.text);
    return query_change_one(
        db, "INSERT INTO trust VALUES (?, ?, nullif(?, ''), ?, ?, ?)",
        WITH(INT(file->serial), INT(file->expires_ms), TEXT(file->has_successor ? signer.text : ""),
             WHOLE(&source->signature), WHOLE(&source->successor_signature), WHOLE(&source->text)),
        err);
}

struct verdict {
    int64_t id;
    const char *distrust;
};

static bool find_changes(struct db *db, const struct trust *trust, struct verdict **changes,
                         int *count, struct error *err)
{
    struct rows rows = query(db, "SELECT id, sha256, signature, app, distrust FROM bundle", NULL);
    struct text signature = {0};

    while (rows_next(&rows)) {
        const int64_t id = rows_int(&rows);
        struct hash sha256;

        rows_fixed(&rows, &sha256, sizeof sha256);
        rows_bytes(&rows, &signature);
        const char *objection =
            trust_objection(trust, trust_find_signer(trust, &signature), &sha256, rows_text(&rows));
        const struct verdict verdict = {id, objection ? objection : ""};
        if (text_equal(verdict.distrust, rows_text(&rows)))
            continue;
        *changes = memory_grow(*changes, *count, sizeof verdict);
        (*changes)[(*count)++] = verdict;
    }
    text_free(&signature);
    return rows_end(&rows, err);
}

bool db_trust_judge_bundles(struct db *db, const struct trust *trust, struct error *err)
{
    struct verdict *changes = NULL;
    int count = 0;
    bool ok = find_changes(db, trust, &changes, &count, err);

    for (int i = 0; ok && i < count; i++)
        ok = query_change_one(db, "UPDATE bundle SET distrust = ? WHERE id = ?",
                              WITH(TEXT(changes[i].distrust), INT(changes[i].id)), err);
    free(changes);
    return ok;
}
