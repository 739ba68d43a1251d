/* `lull-server restore`. All is checked and made ready in a draft folder first; a few renames then
 * put the old state aside and the new in its place. */
#include "server/upkeep/restore.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"
#include "server/commands.h"
#include "server/owner.h"

#define DRAFT_FOLDER ".restoring"
#define REJOIN "run \"lull-agent join\" again, and restart its agent"
#define ASIDE_PREFIX "before-restore-"

static struct path in_folder(const struct restore *restore, const char *name)
{
    return path_join(restore->folder, name);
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
    const struct path copy = restore_in_draft(restore, part->name);
    struct file_ref copied;

    if (!archive_verify(source.text, &part->ref, err))
        return stored_is_lost(err) && restore_blame_backup(err);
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
    return (db_open(restore_in_draft(restore, DATABASE_FILE).text, DB_WRITE, &restore->restored,
                    err) ||
            error_prefix(err, "the backup's database")) &&
           config_read(file_exists(restore_in_draft(restore, CONFIG_FILE).text)
                           ? restore->draft.text
                           : restore->folder,
                       &restore->config, err);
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

        if (text_equal(name, DATABASE_FILE) || !file_exists(restore_in_draft(restore, name).text))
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
                    draft_parts(restore, err) && restore_verify_files(restore, err) &&
                    restore_bring_forward(restore, err) && restore_put_files(restore, err) &&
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
    if (owner_is_service(restore->folder))
        log_line("Next: sudo systemctl start lull-server");
    else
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
    const bool ok = owner_act_as(restore->folder, err) &&
                    archive_lock(source, false, &restore->archive_lock, err) &&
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
