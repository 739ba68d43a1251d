/* `lull-server restore`. All is checked and made ready in a draft folder first; a few renames then
 * put the old state aside and the new in its place. */
#include <errno.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"
#include "db/carry.h"
#include "db/files.h"
#include "db/upkeep.h"
#include "server/commands.h"
#include "server/schedule/schedule.h"
#include "server/upkeep/archive.h"
#include "server/upkeep/rotation.h"
#include "server/upkeep/stored.h"
#include "server/upkeep/trust_carry.h"

#define DRAFT_FOLDER ".restoring"
#define REJOIN "run \"lull-agent join\" again, and restart its agent"
#define ASIDE_PREFIX "before-restore-"
/* How slow this machine's clock may be. The stamps have room for thousands of such leaps. */
#define LEAP_MS (INT64_C(30) * 86400000)

struct restore {
    const char *folder;
    bool keeps_settings, skips_damaged;
    struct text replaced; /* the names of the parts that the folder had otherwise */
    struct archive archive;
    struct path draft, aside;
    int archive_lock, folder_lock;
    struct config config; /* that the project will run with */
    struct db *restored;
    struct project_row project;
    struct store *store; /* during a walk */
    /* What the folder has now; NULL if that cannot be read. */
    struct db *former;
    struct project_row former_project;
    bool knows_newcomers, has_begun_swap;
    struct carried_hosts newcomers;
    bool knows_latest_trust;
    int64_t backup_serial, serial; /* of the backup's trust file, and of the one that results */
};

static struct path in_folder(const struct restore *restore, const char *name)
{
    return path_join(restore->folder, name);
}

static struct path in_draft(const struct restore *restore, const char *name)
{
    return path_join(restore->draft.text, name);
}

static bool is_damaged(struct error *err)
{
    return error_prefix(err, "the backup is damaged");
}

static bool claim_folder(struct restore *restore, struct error *err)
{
    if (file_exists(in_folder(restore, ARCHIVE_MANIFEST_FILE).text))
        return error_set(err, ERR_CONFLICT, "%s is a backup; the project's folder comes first",
                         restore->folder);
    if (file_exists(in_folder(restore, "../" ARCHIVE_MANIFEST_FILE).text))
        return error_set(err, ERR_CONFLICT, "%s is a part of a backup", restore->folder);
    return folder_make(restore->folder, 0700, err) &&
           stored_claim_project(restore->folder, &restore->folder_lock, err);
}

/* Its format is not checked, since going back from a later version is one use of a restore. */
static bool open_former(struct restore *restore, struct error *err)
{
    const struct path path = in_folder(restore, DATABASE_FILE);
    const struct public_key *root = &restore->former_project.root;
    struct error damage;

    if (!file_exists(path.text))
        return true;
    if (db_open(path.text, DB_READ, &restore->former, &damage) &&
        db_project_get(restore->former, &restore->former_project, &damage))
        return memcmp(root, &restore->archive.root, sizeof *root) == 0 ||
               error_set(err, ERR_CONFLICT,
                         "%s holds another project, with the key %s; the backup's is %s",
                         restore->folder, minisign_key_id(root->id).text,
                         minisign_key_id(restore->archive.root.id).text);
    log_line("The database that is there now cannot be read: %s.", damage.message);
    db_close(restore->former);
    restore->former = NULL;
    return true;
}

static bool is_wanted(const struct restore *restore, const struct archive_part *part)
{
    const struct path present = in_folder(restore, part->name);
    struct error unused;

    if (text_equal(part->name, DATABASE_FILE))
        return true;
    return restore->keeps_settings ? !file_exists(present.text)
                                   : !archive_verify(present.text, &part->ref, &unused);
}

static bool draft_part(const struct restore *restore, const struct archive_part *part,
                       struct error *err)
{
    const struct path source = archive_part_path(&restore->archive, part->name);
    const struct path copy = in_draft(restore, part->name);
    struct file_ref copied;

    if (!archive_verify(source.text, &part->ref, err))
        return stored_is_lost(err) && is_damaged(err);
    return !is_wanted(restore, part) || (file_copy(source.text, copy.text, err) &&
                                         archive_seal_copy(copy.text, part->mode, &copied, err));
}

static bool draft_parts(struct restore *restore, struct error *err)
{
    const struct archive *archive = &restore->archive;

    folder_remove(restore->draft.text);
    if (!folder_make(restore->draft.text, 0700, err))
        return false;
    for (int i = 0; i < archive->part_count; i++)
        if (!draft_part(restore, &archive->parts[i], err))
            return false;
    return (db_open(in_draft(restore, DATABASE_FILE).text, DB_WRITE, &restore->restored, err) ||
            error_prefix(err, "the backup's database")) &&
           config_read(file_exists(in_draft(restore, CONFIG_FILE).text) ? restore->draft.text
                                                                        : restore->folder,
                       &restore->config, err);
}

static bool verify_copy(const struct restore *restore, const struct file_ref *file,
                        struct error *err)
{
    return archive_verify(archive_file_path(restore->archive.folder, &file->sha256).text, file,
                          err);
}

/* A damaged copy does not matter if the store still has the file. */
static bool verify_file(void *context, const struct file_ref *file, struct error *err)
{
    const struct restore *restore = context;
    struct error unused;

    if (restore->skips_damaged || archive_lacks(&restore->archive, &file->sha256) ||
        verify_copy(restore, file, err) || stored_verify(restore->store, file, &unused))
        return true;
    error_append(err, "; --skip-damaged goes on without such files");
    return is_damaged(err);
}

static bool walk_store(struct restore *restore, const struct config *config, struct db *db,
                       stored_visitor *visit, struct error *err)
{
    const bool ok = store_open(restore->folder, config, &restore->store, err) &&
                    stored_each(db, visit, restore, err);

    store_close(restore->store);
    return ok;
}

static bool put_file(void *context, const struct file_ref *file, struct error *err)
{
    const struct restore *restore = context;
    const struct path copy = archive_file_path(restore->archive.folder, &file->sha256);
    struct error unused;

    if (stored_verify(restore->store, file, err))
        return true;
    if (!stored_is_lost(err))
        return false;
    if (verify_copy(restore, file, &unused))
        return store_put(restore->store, file, copy.text, err);
    log_line("Not in the backup either: %s.", err->message);
    return true;
}

static bool walk_new_store(struct restore *restore, stored_visitor *visit, struct error *err)
{
    struct config config = restore->config;
    char *authority = config.s3.authority, drafted[PATH_MAX];
    const char *part = archive_is_part_name(authority) ? authority : ARCHIVE_OUTSIDE_AUTHORITY;
    const bool is_elsewhere =
        part != authority && file_exists(config_path(restore->folder, authority).text);

    /* The store is needed before the parts are in their places. */
    if (!is_elsewhere && realpath(in_draft(restore, part).text, drafted))
        text_copy_printable(authority, sizeof config.s3.authority, drafted);
    return walk_store(restore, &config, restore->restored, visit, err);
}

/* Once it has a copy aside, the sweeper may have it. */
static bool save_newer_file(void *context, const struct file_ref *file, struct error *err)
{
    const struct restore *restore = context;
    const struct path copy = archive_file_path(restore->aside.text, &file->sha256);
    bool is_listed;

    if (!db_file_is_listed(restore->restored, &file->sha256, &is_listed, err))
        return false;
    return is_listed ||
           ((stored_copy(restore->store, file, copy.text, err) || stored_is_lost(err)) &&
            db_file_loosen(restore->restored, &file->sha256, restore->project.now_clock, err));
}

/* The old database, settings or store may be the very reason for the restore. */
static bool save_newer_files(struct restore *restore, struct error *err)
{
    struct config config;

    if (config_read(restore->folder, &config, err) &&
        walk_store(restore, &config, restore->former, save_newer_file, err))
        return true;
    if (err->code == ERR_SYSTEM)
        return false;
    log_line("Files that are newer than the backup stay where they are: %s.", err->message);
    return true;
}

static void keep_newcomers(struct restore *restore)
{
    struct error damage;

    restore->knows_newcomers =
        db_carry_fleet(restore->former, restore->restored, &restore->newcomers, &damage);
    if (!restore->knows_newcomers)
        log_line("Not all of the newer hosts could be kept: %s.", damage.message);
    if (!db_carry_blame(restore->former, restore->restored, &damage))
        log_line("Not all bars, referees and catches since the backup could be kept: %s.",
                 damage.message);
}

/* The backup's TLS key may be one that a later trust file has retired. */
static void keep_pinned_key(const struct restore *restore, const struct trust_file *file)
{
    const char *names[] = {restore->config.tls_certificate, restore->config.tls_key};
    struct link present = {0};
    struct error unused;

    if (!rotation_find_pin(restore->folder, &restore->config, &present, &unused) ||
        !present.has_pin || !pins_have(&file->pins, &present.pin))
        return;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (archive_is_part_name(names[i]))
            unlink(in_draft(restore, names[i]).text);
}

/* Agents never go back to an older trust file, so neither does the server where it can help it. */
static bool keep_trust(struct restore *restore, struct error *err)
{
    struct trust_row backed_up;
    struct error damage;
    struct trust trust;

    if (!db_trust_latest(restore->restored, &backed_up, err))
        return false;
    restore->knows_latest_trust =
        restore->former && trust_carry(restore->former, restore->restored, &damage);
    if (restore->former && !restore->knows_latest_trust)
        log_line("Not all of the later trust files could be kept: %s.", damage.message);
    if (!db_trust_load(restore->restored, &trust, err))
        return false;
    restore->backup_serial = backed_up.serial;
    restore->serial = trust_serial(&trust);
    if (restore->serial > restore->backup_serial)
        keep_pinned_key(restore, trust.file);
    trust_free(&trust);
    return true;
}

/* Beyond all that the project can have given out since the backup, even where the folder is lost
 * and cannot say. The time gone by keeps two restores of one backup apart; where the clock has gone
 * back and does not give it, chance does. */
static int64_t choose_stamp(const struct restore *restore)
{
    const int64_t made_ms = restore->archive.made_ms, elapsed_ms = clock_wall_ms() - made_ms;
    const int64_t since_ms = elapsed_ms >= 0 ? elapsed_ms : randombytes_uniform(LEAP_MS);
    const int64_t leapt = GREATER(restore->project.last_stamp, made_ms * STAMPS_PER_MS) +
                          (since_ms + LEAP_MS) * STAMPS_PER_MS;

    return GREATER(leapt, restore->former_project.last_stamp);
}

static bool bring_forward(struct restore *restore, struct error *err)
{
    struct db *db = restore->restored;

    if (!db_begin(db, err) || !db_project_get(db, &restore->project, err) ||
        !db_project_advance(db, restore->project.now_clock, choose_stamp(restore), err))
        return false;
    if (restore->former)
        keep_newcomers(restore);
    return keep_trust(restore, err) && (!restore->former || save_newer_files(restore, err)) &&
           db_commit(db, err);
}

static void choose_aside(struct restore *restore)
{
    struct word now = clock_format(clock_wall_ms());

    /* Some file systems, and scp, take a colon badly. */
    for (char *colon; (colon = strchr(now.text, ':'));)
        *colon = '-';
    restore->aside = in_folder(restore, word_printf(ASIDE_PREFIX "%s", now.text).text);
    for (int try = 2; file_exists(restore->aside.text); try++)
        restore->aside = in_folder(restore, word_printf(ASIDE_PREFIX "%s-%d", now.text, try).text);
}

/* Where there is no such entry, there is nothing to move. */
static bool move(const char *name, const char *from, const char *to, struct error *err)
{
    const struct path source = path_join(from, name), target = path_join(to, name);
    struct stat status;

    if (lstat(source.text, &status) != 0 && errno == ENOENT)
        return true;
    return folder_make(to, 0700, err) &&
           (rename(source.text, target.text) == 0 ||
            error_errno(err, "cannot move %s to %s", source.text, target.text)) &&
           folder_sync(to, err) && folder_sync(from, err);
}

/* The database goes first and comes last, so that no server can start on a mixture. */
static bool swap(struct restore *restore, struct error *err)
{
    static const char *const database[] = {DATABASE_FILE, DATABASE_FILE "-wal",
                                           DATABASE_FILE "-shm"};
    const char *folder = restore->folder, *draft = restore->draft.text;
    bool ok = true;

    db_close(restore->former);
    db_close(restore->restored);
    restore->former = restore->restored = NULL;
    restore->has_begun_swap = true;
    for (size_t i = 0; ok && i < COUNT_OF(database); i++)
        ok = move(database[i], folder, restore->aside.text, err);
    for (int i = 0; ok && i < restore->archive.part_count; i++) {
        const char *name = restore->archive.parts[i].name;

        if (text_equal(name, DATABASE_FILE) || !file_exists(in_draft(restore, name).text))
            continue;
        if (file_exists(in_folder(restore, name).text))
            text_add_item(&restore->replaced, name);
        ok = move(name, folder, restore->aside.text, err) && move(name, draft, folder, err);
    }
    return ok && move(DATABASE_FILE "-wal", draft, folder, err) &&
           move(DATABASE_FILE, draft, folder, err);
}

static bool replace_project(struct restore *restore, struct error *err)
{
    int store_lock = -1;

    choose_aside(restore);
    const bool ok = store_lock_alone(restore->folder, &store_lock, err) &&
                    draft_parts(restore, err) && walk_new_store(restore, verify_file, err) &&
                    bring_forward(restore, err) && walk_new_store(restore, put_file, err) &&
                    swap(restore, err);
    file_close(&store_lock);
    folder_remove(restore->draft.text);
    if (!restore->has_begun_swap)
        folder_remove(restore->aside.text);
    return ok;
}

/* A restore writes nothing outside the project's folder. */
static void mention_outside_parts(const struct restore *restore)
{
    for (const struct outside_part *part = archive_outside_parts; part->name; part++) {
        const char *value = (const char *)&restore->config + part->offset;

        if (archive_find_part(&restore->archive, part->name) &&
            !file_exists(config_path(restore->folder, value).text))
            log_line("There is no %s here. To use the backup's copy, set %s = %s in %s.", value,
                     part->setting, part->name, CONFIG_FILE);
    }
}

static void describe(const struct restore *restore)
{
    const struct carried_hosts *newcomers = &restore->newcomers;

    log_line("Restored %s to its state of %s.", restore->folder,
             clock_format(restore->archive.made_ms).text);
    if (file_exists(restore->aside.text))
        log_line("What this replaced is in %s; remove that once you are sure.",
                 restore->aside.text);
    if (restore->replaced.size)
        log_line("These are now the backup's, too: %s. --keep-settings leaves them alone.",
                 restore->replaced.bytes);
    if (newcomers->kept_count)
        log_line("Kept %s that joined since then.", word_count(newcomers->kept_count, "host").text);
    if (newcomers->lost_count)
        log_line("%s could not be kept, and must " REJOIN ".",
                 word_count(newcomers->lost_count, "host").text);
    if (!restore->knows_newcomers)
        log_line("Any host that joined since then must " REJOIN ".");
    if (restore->serial > restore->backup_serial)
        log_line("Kept trust file %" PRId64 ", which is later than the backup's.", restore->serial);
    if (!restore->knows_latest_trust)
        log_line("If a trust file has been published since then, agents keep to it: once the "
                 "server runs, \"lull trust publish\" gives it back.");
    mention_outside_parts(restore);
    if (restore->config.store == STORE_S3)
        log_line("Its files are in the bucket %s. If the project that was backed up still runs on "
                 "that, each will remove the other's files: first run \"lull-server move-files %s "
                 "--to folder --keep-originals\".",
                 restore->config.s3.bucket, restore->folder);
    log_line("Next: lull-server run %s", restore->folder);
}

static bool run(const struct arguments *arguments, struct error *err)
{
    const char *source = arguments->operands[1];
    struct restore *restore = memory_new(1, sizeof *restore);

    restore->folder = arguments->operands[0];
    restore->keeps_settings = flag_given(arguments, "keep-settings");
    restore->skips_damaged = flag_given(arguments, "skip-damaged");
    restore->draft = in_folder(restore, DRAFT_FOLDER);
    restore->archive_lock = restore->folder_lock = -1;
    umask(0077);
    const bool ok = archive_lock(source, false, &restore->archive_lock, err) &&
                    archive_read(source, &restore->archive, err) && claim_folder(restore, err) &&
                    open_former(restore, err) && replace_project(restore, err);
    if (ok)
        describe(restore);
    else
        error_append(err, ". %s",
                     restore->has_begun_swap ? "The restore is half done: run it again."
                                             : "Nothing was restored.");
    db_close(restore->former);
    db_close(restore->restored);
    file_close(&restore->folder_lock);
    file_close(&restore->archive_lock);
    text_free(&restore->replaced);
    free(restore);
    return ok;
}

static const struct flag flags[] = {
    {"keep-settings", NULL, "leave alone the settings, keys and links that DIR has", false},
    {"skip-damaged", NULL, "go on without the stored files of which there is no sound copy", false},
    {0},
};

const struct command restore_command = {
    "restore", "DIR BACKUP", 2, 2, "Put a stopped or lost project back to a backup's state",
    flags,     run};
