#include "server/backfill.h"

#include <time.h>

#include "common/log.h"

/* Each copies what was committed during the one before, which leaves the writer little. */
#define PASSES 2
#define READERS_PATIENCE_SECONDS 1

static bool change_nothing(struct schedule *schedule, void *context, struct error *err)
{
    (void)schedule, (void)context, (void)err;
    return true;
}

/* The log starts afresh only at a moment when nobody reads from it. However short each reader's
 * transaction is, a busy pool leaves no such moment: so they pause while the writer finishes. */
static void end_without_readers(struct server *server)
{
    struct timespec until;
    struct error unused; /* the next backfill tries again */

    clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_sec += READERS_PATIENCE_SECONDS;
    const bool have_paused =
        pthread_rwlock_clockwrlock(&server->reading_lock, CLOCK_MONOTONIC, &until) == 0;
    writer_end_backfill(server->writer);
    if (!have_paused)
        return;
    /* The writer copies the rest after the first of these, and so before the second. */
    for (int i = 0; i < 2; i++)
        writer_run(server->writer, change_nothing, NULL, &unused);
    pthread_rwlock_unlock(&server->reading_lock);
}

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
    end_without_readers(server);
}
