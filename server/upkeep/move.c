/* lull-server move-files. It copies every file and reads it back, then changes server.conf, and
 * only then removes the originals. So wherever it is stopped, the project is whole in the store
 * that server.conf names, and running it again finishes the job. */
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"
#include "db/upkeep.h"
#include "server/commands.h"
#include "server/files/landing.h"
#include "server/owner.h"
#include "server/upkeep/stored.h"

/* There from just before the setting changes until the originals are gone. Without it, what the
 * other store holds may be another project's: that which this one was restored from. */
#define UNFINISHED_FILE ".moving"
#define PROGRESS_EVERY_MS 5000

struct move {
    const char *folder;
    enum store_kind kind; /* of `to` */
    bool skips_damaged, removes_originals;
    struct db *db;
    struct store *from, *to;
    int64_t copied_count, copied_bytes, present_count, damaged_count, shown_ms;
};

static bool stage_bytes(void *staged, const char *bytes, size_t size, struct error *err)
{
    return staged_add(staged, bytes, size, err);
}

static bool download(const struct move *move, const struct file_ref *file, struct error *err)
{
    struct staged staged;
    const bool ok = staged_open(move->folder, hash_format(&file->sha256).text, 0, &staged, err) &&
                    store_read(move->from, &file->sha256, stage_bytes, &staged, err) &&
                    (staged_verify(&staged, file, err) ||
                     (err->code == ERR_UNTRUSTED &&
                      error_set(err, ERR_UNTRUSTED, "it is damaged: its SHA-256 differs"))) &&
                    staged_store(move->to, &staged, file, err);

    if (!ok)
        unlink(staged.path);
    staged_close(&staged);
    return ok;
}

static bool upload(const struct move *move, const struct file_ref *file, struct error *err)
{
    return store_check(move->from, file, err) &&
           ((store_put(move->to, file, store_path(move->folder, &file->sha256).text, err) &&
             store_check(move->to, file, err)) ||
            error_recode(err, ERR_SYSTEM));
}

static bool copy_file(void *context, const struct file_ref *file, struct error *err)
{
    struct move *move = context;

    if (store_check(move->to, file, err)) {
        move->present_count++;
    } else if (stored_is_lost(err) &&
               (move->kind == STORE_S3 ? upload : download)(move, file, err)) {
        move->copied_count++;
        move->copied_bytes += file->size_bytes;
    } else if (stored_is_lost(err)) {
        log_line("Cannot move %s: %s", hash_format(&file->sha256).text, err->message);
        move->damaged_count++;
    } else {
        return error_prefix(err, "%s", hash_format(&file->sha256).text);
    }
    if (clock_monotonic_ms() >= move->shown_ms + PROGRESS_EVERY_MS) {
        move->shown_ms = clock_monotonic_ms();
        log_line("So far: %s.", word_count(move->copied_count + move->present_count, "file").text);
    }
    return true;
}

/* What is left of a damaged file stays, in case someone can mend it. */
static bool remove_original(void *context, const struct file_ref *file, struct error *err)
{
    const struct move *move = context;

    if (move->damaged_count && !store_check(move->to, file, err))
        return stored_is_lost(err);
    return store_remove(move->from, &file->sha256, err);
}

static bool check_damage(const struct move *move, struct error *err)
{
    return !move->damaged_count || move->skips_damaged ||
           error_set(err, ERR_INVALID,
                     "%s missing or damaged, so the project's store is unchanged. Publish or "
                     "submit them again, or go on without them by --skip-damaged",
                     move->damaged_count == 1
                         ? "1 file is"
                         : word_printf("%" PRId64 " files are", move->damaged_count).text);
}

static bool remove_originals(struct move *move, struct error *err)
{
    if (stored_each(move->db, remove_original, move, err) &&
        (move->kind == STORE_S3 || landing_remove_older(move->from, INT64_MAX, err)))
        return true;
    error_append(err, ". The files have moved; run this again to remove the originals");
    return false;
}

static bool move_all(struct move *move, struct error *err)
{
    const struct path unfinished = path_join(move->folder, UNFINISHED_FILE);

    if (!s3_probe(store_bucket(move->kind == STORE_FOLDER ? move->from : move->to), err))
        return false;
    if (!stored_each(move->db, copy_file, move, err)) {
        error_append(err, ". Nothing is lost: run this again to go on");
        return false;
    }
    if (!check_damage(move, err) ||
        (move->removes_originals && !file_write(unfinished.text, "", 0, 0600, err)) ||
        !config_set_store(move->folder, move->kind, err) ||
        (move->removes_originals && !remove_originals(move, err)))
        return false;
    unlink(unfinished.text);
    return true;
}

static bool open_stores(struct move *move, struct config *config, struct error *err)
{
    config->store = move->kind;
    if (!store_open(move->folder, config, &move->to, err))
        return false;
    config->store = move->kind == STORE_S3 ? STORE_FOLDER : STORE_S3;
    return store_open(move->folder, config, &move->from, err);
}

static bool choose_kind(const struct arguments *arguments, enum store_kind *kind, struct error *err)
{
    const char *name;

    if (!flag_required(arguments, "to", &name, err))
        return false;
    const int found = names_find(store_kind_names, name);
    *kind = GREATER(found, 0);
    return found >= 0 || error_set(err, ERR_USAGE, "--to takes s3 or folder");
}

static void describe(const struct move *move)
{
    log_line("Copied %s (%s); %" PRId64 " had been copied before. " CONFIG_FILE
             " now says store = %s. %s",
             word_count(move->copied_count, "file").text, word_bytes(move->copied_bytes).text,
             move->present_count, store_kind_names[move->kind],
             move->removes_originals ? "The originals have been removed." : "Nothing was removed.");
    log_line("Next: lull-server run %s", move->folder);
}

static bool run(const struct arguments *arguments, struct error *err)
{
    struct move move = {arguments->operands[0],
                        .skips_damaged = flag_given(arguments, "skip-damaged"),
                        .shown_ms = clock_monotonic_ms()};
    struct config config;
    int locks[2] = {-1, -1};
    bool is_current;

    umask(0077);
    bool ok = choose_kind(arguments, &move.kind, err) && owner_act_as(move.folder, err) &&
              config_read(move.folder, &config, err);
    move.removes_originals = ok && !flag_given(arguments, "keep-originals") &&
                             (config.store != (int)move.kind ||
                              file_exists(path_join(move.folder, UNFINISHED_FILE).text));
    ok =
        ok && stored_claim_project(move.folder, &locks[0], err) &&
        store_lock_alone(move.folder, &locks[1], err) &&
        db_open_unchanged(path_join(move.folder, DATABASE_FILE).text, &move.db, &is_current, err) &&
        open_stores(&move, &config, err) && move_all(&move, err);
    if (ok)
        describe(&move);
    db_close(move.db);
    store_close(move.from);
    store_close(move.to);
    file_close(&locks[0]);
    file_close(&locks[1]);
    return ok;
}

static const struct flag flags[] = {
    {"to", "s3|folder", "the bucket that server.conf names, or the project's folder", false},
    {"skip-damaged", NULL, "go on without the files that are missing or damaged", false},
    {"keep-originals", NULL, "only copy, as for a restored copy of a project that still runs",
     false},
    {0},
};

const struct command move_files_command = {
    "move-files", "DIR", 1, 1, "Move a stopped project's files to another store", flags, run};
