/* SQLite's user_version counts the migrations that a database has had. A released migration is
 * never edited: a change is a new file, and a new line here. */
#include <inttypes.h>

#include "db/query.h"

#define APPLICATION_ID 0x6c756c6c /* "lull" */

EMBED_FILE(migration_1, "db/migrations/001_start.sql");
EMBED_FILE(migration_2, "db/migrations/002_files.sql");
EMBED_FILE(migration_3, "db/migrations/003_schedule.sql");
EMBED_FILE(migration_4, "db/migrations/004_trust.sql");
EMBED_FILE(migration_5, "db/migrations/005_access.sql");
EMBED_FILE(migration_6, "db/migrations/006_standing.sql");
EMBED_FILE(migration_7, "db/migrations/007_programs.sql");
EMBED_FILE(migration_8, "db/migrations/008_statistics.sql");

static const char *const migrations[] = {migration_1, migration_2, migration_3, migration_4,
                                         migration_5, migration_6, migration_7, migration_8};

static bool apply(struct db *db, int64_t version, struct error *err)
{
    const struct word stamp = word_printf(
        "PRAGMA user_version = %" PRId64 "; PRAGMA application_id = %d", version, APPLICATION_ID);

    if (db_begin(db, err) && query_script(db, migrations[version - 1], err) &&
        query_script(db, stamp.text, err) && db_commit(db, err))
        return true;
    db_rollback(db);
    return error_prefix(err, "migration %" PRId64, version);
}

bool db_migrate(struct db *db, enum db_mode mode, struct error *err)
{
    const int64_t newest = COUNT_OF(migrations);
    int64_t application, version;

    if (!query_int(db, "PRAGMA application_id", NULL, &application, err) ||
        !query_int(db, "PRAGMA user_version", NULL, &version, err))
        return false;
    if (mode != DB_CREATE && (application != APPLICATION_ID || version < 1))
        return error_set(err, ERR_INVALID, "this is not a lull database");
    if (version > newest)
        return error_set(err, ERR_INVALID,
                         "its format is %" PRId64 ", but lull " LULL_VERSION
                         " reads formats up to %" PRId64 ": upgrade lull. Nothing was changed",
                         version, newest);
    while (version < newest)
        if (!apply(db, ++version, err))
            return false;
    return true;
}
