#include <pthread.h>
#include <stdlib.h>

#include "db/query.h"

#define BUSY_TIMEOUT_MS 5000

/* Foreign keys would cost every task two more look-ups, so `lull-server check` verifies them.
 * SQLite backfills by itself only if the server's own thread for that falls far behind. */
static const char writer_settings[] = "PRAGMA journal_mode = WAL;"
                                      "PRAGMA synchronous = FULL;"
                                      "PRAGMA foreign_keys = OFF;"
                                      "PRAGMA wal_autocheckpoint = 32000;"
                                      "PRAGMA secure_delete = FAST;"
                                      "PRAGMA temp_store = MEMORY;"
                                      "PRAGMA cache_size = -65536;"
                                      "PRAGMA journal_size_limit = 67108864;";

/* Counting its memory makes SQLite take a lock for every allocation. */
static void configure_sqlite(void)
{
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
}

bool db_open(const char *path, enum db_mode mode, struct db **db, struct error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    const int flags = SQLITE_OPEN_NOMUTEX |
                      (mode == DB_READ ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE) |
                      (mode == DB_CREATE ? SQLITE_OPEN_CREATE : 0);
    struct db *opened = memory_new(1, sizeof *opened);

    pthread_once(&once, configure_sqlite);
    bool ok = sqlite3_open_v2(path, &opened->handle, flags, NULL) == SQLITE_OK ||
              error_set(err, ERR_STORE, "%s", sqlite3_errmsg(opened->handle));

    if (ok)
        sqlite3_busy_timeout(opened->handle, BUSY_TIMEOUT_MS);
    /* The version is checked before any setting writes to the file. */
    ok = ok && (mode == DB_READ ||
                (db_migrate(opened, mode, err) && query_script(opened, writer_settings, err)));
    *db = ok ? opened : NULL;
    if (!ok) {
        /* Closing would fold the write-ahead log into a database that has been refused. */
        if (opened->handle)
            sqlite3_db_config(opened->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
        db_close(opened);
    }
    return ok || error_prefix(err, "%s", path);
}

void db_close(struct db *db)
{
    if (!db)
        return;
    for (size_t i = 0; i < STATEMENT_SLOTS; i++)
        sqlite3_finalize(db->prepared[i].statement);
    sqlite3_close(db->handle);
    free(db);
}

bool db_begin(struct db *db, struct error *err)
{
    return query_run(db, "BEGIN IMMEDIATE", NULL, err);
}

bool db_begin_reading(struct db *db, struct error *err)
{
    return query_run(db, "BEGIN DEFERRED", NULL, err);
}

bool db_commit(struct db *db, struct error *err)
{
    return query_run(db, "COMMIT", NULL, err);
}

void db_rollback(struct db *db)
{
    struct error unused;

    if (!sqlite3_get_autocommit(db->handle))
        query_run(db, "ROLLBACK", NULL, &unused);
}

int64_t db_rows_changed(struct db *db)
{
    return sqlite3_total_changes64(db->handle);
}

int db_take_pages_written(struct db *db)
{
    int pages, unused;

    sqlite3_db_status(db->handle, SQLITE_DBSTATUS_CACHE_WRITE, &pages, &unused, true);
    return pages;
}

bool db_backfill(struct db *db, struct error *err)
{
    return query_run(db, "PRAGMA wal_checkpoint(PASSIVE)", NULL, err);
}

bool db_mark(struct db *db, struct error *err)
{
    return query_run(db, "SAVEPOINT mark", NULL, err);
}

bool db_keep_since_mark(struct db *db, struct error *err)
{
    return query_run(db, "RELEASE mark", NULL, err);
}

bool db_undo_to_mark(struct db *db, struct error *err)
{
    return query_run(db, "ROLLBACK TO mark", NULL, err) && db_keep_since_mark(db, err);
}

bool db_project_create(struct db *db, const struct public_key *root, int64_t wall_ms,
                       struct error *err)
{
    return query_change_one(db, "INSERT INTO project (id, root_key, created_ms) VALUES (1, ?, ?)",
                            WITH(BLOB(root, sizeof *root), INT(wall_ms)), err);
}

bool db_project_get(struct db *db, struct project_row *project, struct error *err)
{
    struct rows rows =
        query(db, "SELECT root_key, created_ms, now_clock, last_stamp FROM project", NULL);

    if (rows_next(&rows)) {
        rows_fixed(&rows, &project->root, sizeof project->root);
        project->created_ms = rows_int(&rows);
        project->now_clock = rows_int(&rows);
        project->last_stamp = rows_int(&rows);
    }
    return rows_end_found(&rows, "project", err);
}

bool db_project_advance(struct db *db, int64_t now_clock, int64_t last_stamp, struct error *err)
{
    return query_change_one(db, "UPDATE project SET now_clock = ?, last_stamp = ?",
                            WITH(INT(now_clock), INT(last_stamp)), err);
}
