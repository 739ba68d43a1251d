/* A connection to the project's database. One thread uses it at a time. Every statement lives in
 * db/, behind a typed function; one that finds no row where it needs one gives ERR_NOT_FOUND, and
 * a failure of SQLite gives ERR_STORE. */
#pragma once

#include "common/minisign.h"

struct db;

enum db_mode {
    DB_CREATE,
    DB_WRITE, /* migrates; a database from a later version is refused, and left untouched */
    DB_READ,
};

bool db_open(const char *path, enum db_mode mode, struct db **db, struct error *err);
void db_close(struct db *db);

bool db_begin(struct db *db, struct error *err);
/* Until db_rollback, all that is read is of one moment. Writers are not held up. */
bool db_begin_reading(struct db *db, struct error *err);
/* Returns once the transaction is on disk. After a failure, call db_rollback. */
bool db_commit(struct db *db, struct error *err);
void db_rollback(struct db *db);
/* Through this connection, ever. */
int64_t db_rows_changed(struct db *db);
/* How many pages this connection has added to the log since it was last asked. */
int db_take_pages_written(struct db *db);
/* Between transactions: copies as much of the log into the database as readers allow. Once that is
 * all of it, the next transaction starts the log afresh. */
bool db_backfill(struct db *db, struct error *err);
/* Within a transaction: what follows a mark is either kept or undone. Some failures undo the whole
 * transaction, and then db_undo_to_mark fails too. */
bool db_mark(struct db *db, struct error *err);
bool db_keep_since_mark(struct db *db, struct error *err);
bool db_undo_to_mark(struct db *db, struct error *err);

struct project_row {
    struct public_key root;
    int64_t created_ms; /* tells apart two projects with one key */
    int64_t now_clock, last_stamp;
};

bool db_project_create(struct db *db, const struct public_key *root, int64_t wall_ms,
                       struct error *err);
bool db_project_get(struct db *db, struct project_row *project, struct error *err);
bool db_project_advance(struct db *db, int64_t now_clock, int64_t last_stamp, struct error *err);
