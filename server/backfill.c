#include "server/backfill.h"

#include "common/log.h"

/* Each copies what was committed during the one before, which leaves the writer little. */
#define PASSES 2

void backfill_work(struct server *server)
{
    struct error err;
    struct db *db;
    bool ok = db_open(path_join(server->folder, DATABASE_FILE).text, DB_WRITE, &db, &err);

    for (int pass = 0; ok && pass < PASSES; pass++)
        ok = db_backfill(db, &err);
    db_close(db);
    if (!ok)
        log_line("cannot copy the database's log into it: %s", err.message);
    writer_end_backfill(server->writer);
}
