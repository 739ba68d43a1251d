/* How the rest of db/ runs SQL. Values are always bound, never put into the text. A statement is
 * prepared once for each connection, and found again by the address of its text: so that must be
 * a literal.
 *
 * The statements that every task runs say OR FAIL. Otherwise SQLite copies each page that they
 * touch, to be able to undo one statement, though the writer undoes the whole change anyway. */
#pragma once

#include <sqlite3.h>

#include "common/hash.h"
#include "db/db.h"

struct bound {
    enum {
        BOUND_END,
        BOUND_NULL,
        BOUND_INTEGER,
        BOUND_REAL,
        BOUND_TEXT,
        BOUND_BLOB
    } kind;
    int64_t integer; /* or a blob's size */
    const void *bytes;
};

#define INT(value)                                                                                 \
    {                                                                                              \
        BOUND_INTEGER, (int64_t)(value), NULL                                                      \
    }
#define INT_OR_NULL(value)                                                                         \
    {                                                                                              \
        (value) ? BOUND_INTEGER : BOUND_NULL, (int64_t)(value), NULL                               \
    }
#define REAL(value)                                                                                \
    {                                                                                              \
        BOUND_REAL, 0, &(double)                                                                   \
        {                                                                                          \
            value                                                                                  \
        }                                                                                          \
    }
#define TEXT(string)                                                                               \
    {                                                                                              \
        BOUND_TEXT, 0, string                                                                      \
    }
#define BLOB(bytes, size)                                                                          \
    {                                                                                              \
        BOUND_BLOB, (int64_t)(size), bytes                                                         \
    }
#define HASH(sha256) BLOB(sha256, sizeof(struct hash))
#define WITH(...) ((const struct bound[]){__VA_ARGS__, {BOUND_END, 0, NULL}})

struct rows {
    struct db *db;
    sqlite3_stmt *statement;
    int result; /* SQLite's, from the latest call */
    int column; /* the next to read */
};

/* `values` may be NULL. A failure shows in rows_end, which must always be called. */
struct rows query(struct db *db, const char *sql, const struct bound *values);
bool rows_next(struct rows *rows);
bool rows_end(struct rows *rows, struct error *err);
/* Also fails, saying "there is no such `what`", if the latest rows_next found nothing. */
bool rows_end_found(struct rows *rows, const char *what, struct error *err);

/* Each reads the next column. NULL reads as 0 or as empty; pointers last until the next row. */
int64_t rows_int(struct rows *rows);
double rows_real(struct rows *rows);
const char *rows_text(struct rows *rows);
void rows_copy_text(struct rows *rows, char *text, size_t size);
/* Replaces what `bytes` holds. */
void rows_bytes(struct rows *rows, struct text *bytes);
void rows_fixed(struct rows *rows, void *bytes, size_t size);
int rows_choice(struct rows *rows, const char *const *names);

bool query_run(struct db *db, const char *sql, const struct bound *values, struct error *err);
/* For a guarded change of state: fails unless exactly one row changed. */
bool query_change_one(struct db *db, const char *sql, const struct bound *values,
                      struct error *err);
bool query_insert(struct db *db, const char *sql, const struct bound *values, int64_t *id,
                  struct error *err);
/* The first column of the first row, or 0 if there is none. */
bool query_int(struct db *db, const char *sql, const struct bound *values, int64_t *integer,
               struct error *err);
bool query_exists(struct db *db, const char *sql, const struct bound *values, bool *exists,
                  struct error *err);
/* Any number of statements, with no values. */
bool query_script(struct db *db, const char *sql, struct error *err);

#define STATEMENT_SLOTS 512

struct db {
    sqlite3 *handle;
    struct {
        const char *sql;
        sqlite3_stmt *statement;
    } prepared[STATEMENT_SLOTS];
};

bool db_migrate(struct db *db, enum db_mode mode, struct error *err);
