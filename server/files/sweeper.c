#include "server/files/sweeper.h"

#include "common/clock.h"
#include "common/log.h"
#include "db/files.h"
#include "server/files/landing.h"

#define LONGEST_INTERVAL_MS 600000
/* What one change in the writer looks at, and what a backup may have to wait for. */
#define PIECE_FILES 64

struct piece {
    int64_t before_clock;
    struct hash files[PIECE_FILES];
    bool is_doomed[PIECE_FILES];
    int count;
};

int64_t sweeper_interval_ms(const struct config *config)
{
    return LESSER(1000 * config->file_grace_seconds / 4, LONGEST_INTERVAL_MS);
}

static bool condemn(struct schedule *schedule, void *context, struct error *err)
{
    struct piece *piece = context;

    for (int i = 0; i < piece->count; i++)
        if (!db_file_condemn(schedule->db, &piece->files[i], piece->before_clock,
                             &piece->is_doomed[i], err))
            return false;
    return true;
}

static bool forget(struct schedule *schedule, void *context, struct error *err)
{
    const struct piece *piece = context;

    for (int i = 0; i < piece->count; i++)
        if (piece->is_doomed[i] && !db_file_forget(schedule->db, &piece->files[i], err))
            return false;
    return true;
}

/* A file that cannot be removed goes to the back of the queue, so that it holds up no other. */
static bool put_off(struct schedule *schedule, void *sha256, struct error *err)
{
    return db_file_loosen(schedule->db, sha256, schedule->now_clock, err);
}

static bool remove_claimed(struct server *server, struct piece *piece, struct error *err)
{
    struct error unused;
    bool has_doomed = false;

    if (!writer_run(server->writer, condemn, piece, err))
        return false;
    for (int i = 0; i < piece->count; i++) {
        has_doomed |= piece->is_doomed[i];
        if (piece->is_doomed[i] && !store_remove(server->store, &piece->files[i], err)) {
            writer_run(server->writer, put_off, &piece->files[i], &unused);
            return false;
        }
    }
    return !has_doomed || writer_run(server->writer, forget, piece, err);
}

/* Leaves in the piece only those that no upload is storing just now. */
static bool remove_piece(struct server *server, struct piece *piece, struct error *err)
{
    const int due_count = piece->count;

    piece->count = 0;
    for (int i = 0; i < due_count; i++)
        if (store_claim(server->store, &piece->files[i], false))
            piece->files[piece->count++] = piece->files[i];
    const bool ok = !piece->count || remove_claimed(server, piece, err);
    for (int i = 0; i < piece->count; i++)
        store_release(server->store, &piece->files[i]);
    return ok;
}

/* While a backup has the lock, the piece is left for a later round. */
static bool remove_under_lock(struct server *server, struct piece *piece, struct error *err)
{
    int lock;
    const bool is_locked = store_lock_alone(server->folder, &lock, err);
    const bool ok = is_locked ? remove_piece(server, piece, err) : err->code == ERR_BUSY;

    if (!is_locked)
        piece->count = 0;
    file_close(&lock);
    return ok;
}

/* Looks before it writes, so that an idle server leaves its disk alone. */
static bool remove_unneeded(struct server *server, struct error *err)
{
    struct piece piece = {.before_clock = writer_now_clock(server->writer) -
                                          1000 * server->config.file_grace_seconds};
    struct db *db;
    bool ok = server_reader(server, &db, err);

    do
        ok = ok &&
             db_files_due(db, piece.before_clock, PIECE_FILES, piece.files, &piece.count, err) &&
             (!piece.count || remove_under_lock(server, &piece, err));
    while (ok && piece.count && !server->is_stopping);
    return ok;
}

void sweeper_work(struct server *server)
{
    /* Part of an output is of use for as long as its task may be held. */
    const int64_t stale_ms =
        1000 * GREATER(server->config.deadline_seconds, server->config.file_grace_seconds);
    struct s3 *bucket = store_bucket(server->store);
    struct error err;

    /* The first round is at the start, so the log tells of wrong settings at once. */
    if (bucket && !s3_probe(bucket, &err)) {
        if (!server->is_stopping)
            log_line("Until this is mended, no file can be sent or fetched: %s", err.message);
        return;
    }
    if (!landing_remove_older(server->store, clock_wall_ms() - stale_ms, &err))
        log_line("cannot remove stale uploads: %s", err.message);
    if (!remove_unneeded(server, &err) && !server->is_stopping)
        log_line("cannot remove the files that nothing needs: %s", err.message);
}
