#include "db/upkeep.h"

#include <inttypes.h>
#include <string.h>

#include "db/query.h"

/* An empty database in memory, as this version would make it. */
static bool open_model(struct db **model, struct error *err)
{
    return db_open(":memory:", DB_CREATE, model, err);
}

static bool read_format(struct db *db, int64_t *application, int64_t *version, struct error *err)
{
    return query_int(db, "PRAGMA application_id", NULL, application, err) &&
           query_int(db, "PRAGMA user_version", NULL, version, err);
}

static bool check_format(struct db *db, bool *is_current, struct error *err)
{
    int64_t ours, newest, application, version;
    struct db *model;
    const bool ok = open_model(&model, err) && read_format(model, &ours, &newest, err) &&
                    read_format(db, &application, &version, err);

    db_close(model);
    if (!ok)
        return false;
    if (application != ours || version < 1)
        return error_set(err, ERR_STORE, "this is not a lull database");
    *is_current = version == newest;
    return version <= newest || error_set(err, ERR_INVALID,
                                          "its format is %" PRId64 ", but lull " LULL_VERSION
                                          " reads formats up to %" PRId64 ": upgrade lull",
                                          version, newest);
}

bool db_open_unchanged(const char *path, struct db **db, bool *is_current, struct error *err)
{
    if (!db_open(path, DB_READ, db, err))
        return false;
    if (check_format(*db, is_current, err))
        return true;
    db_close(*db);
    *db = NULL;
    return error_prefix(err, "%s", path);
}

static int copy_pages(sqlite3 *from, sqlite3 *to)
{
    sqlite3_backup *backup = sqlite3_backup_init(to, "main", from, "main");

    if (!backup)
        return sqlite3_errcode(to);
    /* In one step: a copy in several would begin again after each of the server's commits. */
    const int stepped = sqlite3_backup_step(backup, -1), finished = sqlite3_backup_finish(backup);
    return stepped == SQLITE_DONE ? finished : stepped;
}

bool db_snapshot(struct db *db, const char *path, struct error *err)
{
    /* The copy takes on the original's WAL mode, in which even a reader must write to the folder.
     */
    static const char no_journal[] = "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF";
    sqlite3 *copy;
    int result = sqlite3_open(path, &copy);

    if (result == SQLITE_OK)
        result = sqlite3_exec(copy, no_journal, NULL, NULL, NULL);
    if (result == SQLITE_OK)
        result = copy_pages(db->handle, copy);
    if (result == SQLITE_OK)
        result = sqlite3_exec(copy, "SELECT 1 FROM sqlite_schema; PRAGMA journal_mode = DELETE",
                              NULL, NULL, NULL);
    if (result != SQLITE_OK) {
        int cause = 0;

        sqlite3_file_control(copy, "main", SQLITE_FCNTL_LAST_ERRNO, &cause);
        error_record(err, ERR_STORE, "cannot copy the database to %s: %s", path,
                     cause ? strerror(cause) : sqlite3_errstr(result));
    }
    sqlite3_close(copy);
    return result == SQLITE_OK;
}

bool db_check_pages(struct db *db, struct error *err)
{
    struct rows rows = query(db, "PRAGMA quick_check(1)", NULL);
    char finding[256] = "";

    if (rows_next(&rows))
        rows_copy_text(&rows, finding, sizeof finding);
    return rows_end(&rows, err) &&
           (text_equal(finding, "ok") || error_set(err, ERR_STORE, "%s", finding));
}

static bool visit_each(struct rows rows, breach_visitor *visit, void *context, struct error *err)
{
    while (rows_next(&rows))
        visit(context, rows_text(&rows));
    return rows_end(&rows, err);
}

bool db_check_integrity(struct db *db, breach_visitor *visit, void *context, struct error *err)
{
    return visit_each(
        query(db, "SELECT * FROM pragma_integrity_check WHERE integrity_check != 'ok'", NULL),
        visit, context, err);
}

static bool check_objects(struct db *model, struct db *db, breach_visitor *visit, void *context,
                          struct error *err)
{
    struct rows rows = query(model, "SELECT type, name FROM sqlite_schema", NULL);
    struct error unused;
    bool ok = true, exists;

    while (ok && rows_next(&rows)) {
        const char *type = rows_text(&rows), *name = rows_text(&rows);

        ok = query_exists(db, "SELECT 1 FROM sqlite_schema WHERE type = ? AND name = ?",
                          WITH(TEXT(type), TEXT(name)), &exists, err);
        if (ok && !exists)
            visit(context, word_printf("the %s %s is missing", type, name).text);
    }
    return rows_end(&rows, ok ? err : &unused) && ok;
}

bool db_check_schema(struct db *db, breach_visitor *visit, void *context, struct error *err)
{
    struct db *model;
    const bool ok = open_model(&model, err) && check_objects(model, db, visit, context, err);

    db_close(model);
    return ok;
}

static bool check_foreign_keys(struct db *db, breach_visitor *visit, void *context,
                               struct error *err)
{
    return visit_each(
        query(db,
              "SELECT format('%s of the table %s refers to a missing %s', "
              "iif(breach.rowid IS NULL, 'a row', 'row ' || breach.rowid), \"table\", parent) "
              "FROM pragma_foreign_key_check AS breach",
              NULL),
        visit, context, err);
}

static bool check_inputs(struct db *db, breach_visitor *visit, void *context, struct error *err)
{
    return visit_each(
        query(db,
              "SELECT format('unit %d of batch %s: its input %s is not among its files', "
              "unit.id & 0xffffffff, batch.name, input.key) "
              "FROM unit CROSS JOIN batch ON batch.id = unit.id >> 32 "
              "CROSS JOIN json_each(spec, '$.inputs') AS input "
              "WHERE instr(spec, 'sha256') AND opened_ms IS NOT NULL AND NOT EXISTS "
              "(SELECT 1 FROM unit_input WHERE unit_id = unit.id "
              "AND lower(hex(sha256)) = json_extract(input.value, '$.sha256'))",
              NULL),
        visit, context, err);
}

bool db_check_references(struct db *db, breach_visitor *visit, void *context, struct error *err)
{
    return check_foreign_keys(db, visit, context, err) && check_inputs(db, visit, context, err);
}

bool db_result_next(struct db *db, struct stored_result *result, bool *found, struct error *err)
{
    struct rows rows =
        query(db,
              "SELECT unit.id, task.id, outputs FROM unit INDEXED BY unit_valid "
              "CROSS JOIN batch ON batch.id = unit.id >> 32 "
              "CROSS JOIN feed ON batch_id = batch.id AND feed.seq = unit.seq "
              "CROSS JOIN task ON task.id = task_id WHERE unit.id > ? AND unit.state = 'valid' "
              "AND opened_ms IS NOT NULL ORDER BY unit.id LIMIT 1",
              WITH(INT(result->unit_id)));

    *found = rows_next(&rows);
    if (*found) {
        result->unit_id = rows_int(&rows);
        result->task_id = rows_int(&rows);
        rows_bytes(&rows, &result->outputs);
    }
    return rows_end(&rows, err);
}

bool db_file_is_listed(struct db *db, const struct hash *sha256, bool *is_listed, struct error *err)
{
    return query_exists(db, "SELECT 1 FROM file WHERE sha256 = ?", WITH(HASH(sha256)), is_listed,
                        err);
}

bool db_bundle_next(struct db *db, struct signed_bundle *bundle, bool *found, struct error *err)
{
    struct rows rows = query(db,
                             "SELECT id, version, app, sha256, manifest, signature FROM bundle "
                             "WHERE id > ? ORDER BY id LIMIT 1",
                             WITH(INT(bundle->id)));

    *found = rows_next(&rows);
    if (*found) {
        bundle->id = rows_int(&rows);
        bundle->version = rows_int(&rows);
        rows_copy_text(&rows, bundle->app, sizeof bundle->app);
        rows_fixed(&rows, &bundle->sha256, sizeof bundle->sha256);
        rows_bytes(&rows, &bundle->manifest);
        rows_bytes(&rows, &bundle->signature);
    }
    return rows_end(&rows, err);
}

bool db_bundle_has_file(struct db *db, int64_t id, const struct file_ref *file, bool *has_file,
                        struct error *err)
{
    return query_exists(db,
                        "SELECT 1 FROM bundle_file JOIN file USING (sha256) "
                        "WHERE bundle_id = ? AND sha256 = ? AND size_bytes = ?",
                        WITH(INT(id), HASH(&file->sha256), INT(file->size_bytes)), has_file, err);
}
