/* `lull-server backup`. Nothing of the last backup is changed or removed until the new manifest is
 * on disk. */
#include <dirent.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"
#include "db/upkeep.h"
#include "server/commands.h"
#include "server/owner.h"
#include "server/upkeep/archive.h"
#include "server/upkeep/stored.h"

/* Settings, keys and links are far smaller. This keeps out a log, or a copy of the database. */
#define PART_MAX_BYTES MIB

struct backup {
    const char *folder;
    struct config config;
    bool verifies; /* the files that earlier backups copied */
    int store_lock, archive_lock;
    struct store *store;
    struct db *original, *snapshot;
    struct archive archive, last;
    int rescued_count; /* parts that only the last backup still had */
    int64_t file_count, copied_count, copied_bytes;
};

/* For folder_each, whose visitors cannot fail. */
struct walk {
    struct backup *backup;
    bool ok;
    struct error *err;
};

static void note_stranger(void *context, const char *name)
{
    *(bool *)context |= !text_equal(name, "lost+found");
}

static bool claim_target(struct backup *backup, const char *target, struct error *err)
{
    bool is_another_folder = false;

    if (!file_exists(path_join(target, ARCHIVE_LOCK_FILE).text) &&
        !file_exists(path_join(target, ARCHIVE_MANIFEST_FILE).text))
        folder_each(target, note_stranger, &is_another_folder);
    if (is_another_folder || file_exists(path_join(target, DATABASE_FILE).text))
        return error_set(err, ERR_CONFLICT,
                         "%s is neither empty nor a backup: give the backup a folder of its own",
                         target);
    return folder_make(target, 0700, err) && archive_lock(target, true, &backup->archive_lock, err);
}

static bool begin_archive(struct backup *backup, const char *target, struct error *err)
{
    struct archive *last = &backup->last;
    struct project_row project;

    if (!db_project_get(backup->original, &project, err) ||
        (!archive_read(target, last, err) && err->code != ERR_NOT_FOUND))
        return false;
    /* After a lost disk, a new project with the old key must not replace the only backup. */
    if (last->number && (memcmp(&last->root, &project.root, sizeof project.root) != 0 ||
                         last->project_created_ms != project.created_ms))
        return error_set(err, ERR_CONFLICT,
                         "%s holds the backup of another project, which was made on %s", target,
                         clock_format(last->project_created_ms).text);
    backup->archive = (struct archive){target, last->number + 1, clock_wall_ms(), project.root,
                                       .project_created_ms = project.created_ms};
    return true;
}

static bool list_part(struct backup *backup, const char *name, mode_t mode, struct error *err)
{
    struct archive *archive = &backup->archive;

    if (archive->part_count == ARCHIVE_MAX_PARTS)
        return error_set(err, ERR_TOO_LARGE, "%s holds more than %d small files: move some away",
                         backup->folder, ARCHIVE_MAX_PARTS - 1);
    struct archive_part *part = &archive->parts[archive->part_count++];
    text_copy_printable(part->name, sizeof part->name, name);
    part->mode = mode & 0777;
    return archive_seal_copy(archive_part_path(archive, name).text, part->mode, &part->ref, err);
}

static bool copy_database(struct backup *backup, struct error *err)
{
    const struct path copy = archive_part_path(&backup->archive, DATABASE_FILE);

    return db_snapshot(backup->original, copy.text, err) &&
           db_open(copy.text, DB_READ, &backup->snapshot, err) &&
           (db_check_pages(backup->snapshot, err) ||
            error_prefix(err, "the database of %s is damaged", backup->folder)) &&
           list_part(backup, DATABASE_FILE, 0600, err);
}

static bool copy_part(struct backup *backup, const char *path, const char *name, struct error *err)
{
    struct stat status;

    if (archive_find_part(&backup->archive, name) || stat(path, &status) != 0 ||
        !S_ISREG(status.st_mode))
        return true;
    if (status.st_size > PART_MAX_BYTES) {
        log_line("Left out %s, which is larger than %s.", path, word_bytes(PART_MAX_BYTES).text);
        return true;
    }
    return file_copy(path, archive_part_path(&backup->archive, name).text, err) &&
           list_part(backup, name, status.st_mode, err);
}

static bool copy_outside_parts(struct backup *backup, struct error *err)
{
    for (const struct outside_part *part = archive_outside_parts; part->name; part++) {
        const char *value = (const char *)&backup->config + part->offset;

        if (!archive_is_part_name(value) &&
            !copy_part(backup, config_path(backup->folder, value).text, part->name, err))
            return false;
    }
    return true;
}

/* A running server does not miss its key, so nobody else may notice that it has gone. */
static bool rescue_named_parts(struct backup *backup, struct error *err)
{
    for (const struct outside_part *part = archive_outside_parts; part->name; part++) {
        const char *value = (const char *)&backup->config + part->offset;
        const char *name = archive_is_part_name(value) ? value : part->name;

        if (!value[0] || archive_find_part(&backup->archive, name) ||
            !archive_find_part(&backup->last, name))
            continue;
        log_line("%s is missing, so the last backup's copy is kept.",
                 config_path(backup->folder, value).text);
        backup->rescued_count++;
        if (!copy_part(backup, archive_part_path(&backup->last, name).text, name, err))
            return false;
    }
    return true;
}

static void visit_part(void *context, const char *name)
{
    struct walk *walk = context;

    if (walk->ok && archive_is_part_name(name))
        walk->ok =
            copy_part(walk->backup, path_join(walk->backup->folder, name).text, name, walk->err);
}

static bool copy_parts(struct backup *backup, struct error *err)
{
    const struct path state = archive_state_path(&backup->archive);
    struct walk walk = {backup, true, err};

    folder_remove(state.text);
    walk.ok = folder_make(state.text, 0700, err) && copy_database(backup, err) &&
              copy_outside_parts(backup, err);
    folder_each(backup->folder, visit_part, &walk);
    return walk.ok && rescue_named_parts(backup, err) && folder_sync(state.text, err);
}

static bool has_copy(const struct backup *backup, const char *path, const struct file_ref *file)
{
    struct error damage;
    struct stat status;

    if (stat(path, &status) != 0)
        return false;
    if (status.st_size == file->size_bytes &&
        (!backup->verifies || archive_verify(path, file, &damage)))
        return true;
    log_line("%s is damaged, and is copied again.", path);
    return false;
}

/* A file that the project has lost must not stop all its backups. The last backup has no sound copy
 * either, so this one is no worse. */
static bool note_lacking(struct backup *backup, const struct file_ref *file, struct error *err)
{
    struct archive *archive = &backup->archive;

    if (archive->lacking_count == ARCHIVE_MAX_LACKING)
        return error_prefix(err, "more than %d files cannot be copied", ARCHIVE_MAX_LACKING);
    log_line("Not copied: %s.", err->message);
    archive->lacking[archive->lacking_count++] = file->sha256;
    return true;
}

static bool copy_file(void *context, const struct file_ref *file, struct error *err)
{
    struct backup *backup = context;
    const struct path path = archive_file_path(backup->archive.folder, &file->sha256);

    backup->file_count++;
    if (has_copy(backup, path.text, file))
        return true;
    if (!stored_copy(backup->store, file, path.text, err))
        return stored_is_lost(err) && note_lacking(backup, file, err);
    backup->copied_count++;
    backup->copied_bytes += file->size_bytes;
    return true;
}

static void remove_old_state(void *context, const char *name)
{
    const struct archive *archive = context;
    const struct path path = path_join(archive->folder, name);
    const char *number = name + LESSER(strlen(name), strlen(ARCHIVE_STATE_PREFIX));

    if (text_starts_with(name, ARCHIVE_STATE_PREFIX) && !number[strspn(number, "0123456789")] &&
        !text_equal(path.text, archive_state_path(archive).text))
        folder_remove(path.text);
}

static void remove_unlisted_files(void *context, const char *shelf)
{
    const struct backup *backup = context;
    DIR *folder = opendir(path_printf("%s/files/%s", backup->archive.folder, shelf).text);
    struct error unused;
    struct hash sha256;
    bool is_listed;

    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (text_equal(entry->d_name, STORED_DRAFT_FILE) ||
            (hash_parse(entry->d_name, &sha256) &&
             db_file_is_listed(backup->snapshot, &sha256, &is_listed, &unused) && !is_listed))
            unlinkat(dirfd(folder), entry->d_name, 0);
    closedir(folder);
}

static bool fill_archive(struct backup *backup, struct error *err)
{
    struct archive *archive = &backup->archive;

    if (!copy_parts(backup, err) || !stored_each(backup->snapshot, copy_file, backup, err)) {
        /* The files stay, so that the next try goes on from here. */
        folder_remove(archive_state_path(archive).text);
        error_append(err, ". No backup was made%s",
                     archive->number > 1 ? "; the last one there is as it was" : "");
        return false;
    }
    if (!archive_write(archive, err))
        return false;
    folder_each(archive->folder, remove_old_state, archive);
    folder_each(path_join(archive->folder, "files").text, remove_unlisted_files, backup);
    return true;
}

static bool describe(const struct backup *backup, struct error *err)
{
    const struct archive *archive = &backup->archive;

    log_line("Backed up %s to %s, as of %s: a database of %s and %s, %" PRId64 " of them new (%s).",
             backup->folder, archive->folder, clock_format(archive->made_ms).text,
             word_bytes(archive_find_part(archive, DATABASE_FILE)->ref.size_bytes).text,
             word_count(backup->file_count - archive->lacking_count, "file").text,
             backup->copied_count, word_bytes(backup->copied_bytes).text);
    if (backup->rescued_count)
        return error_set(err, ERR_NOT_FOUND, "put what is missing back from %s",
                         archive_state_path(archive).text);
    return !archive->lacking_count ||
           error_set(err, ERR_UNTRUSTED,
                     "the backup can be restored, but lacks %s that the project has lost",
                     word_count(archive->lacking_count, "file").text);
}

static bool run(const struct arguments *arguments, struct error *err)
{
    const char *folder = arguments->operands[0], *target = arguments->operands[1];
    struct backup *backup = memory_new(1, sizeof *backup);
    bool is_current;

    backup->folder = folder;
    backup->verifies = flag_given(arguments, "verify");
    backup->store_lock = backup->archive_lock = -1;
    umask(0077);
    const bool ok = owner_act_as(folder, err) && config_read(folder, &backup->config, err) &&
                    store_lock_shared(folder, &backup->store_lock, err) &&
                    store_open(folder, &backup->config, &backup->store, err) &&
                    db_open_unchanged(path_join(folder, DATABASE_FILE).text, &backup->original,
                                      &is_current, err) &&
                    claim_target(backup, target, err) && begin_archive(backup, target, err) &&
                    fill_archive(backup, err) && describe(backup, err);
    db_close(backup->snapshot);
    db_close(backup->original);
    store_close(backup->store);
    file_close(&backup->archive_lock);
    file_close(&backup->store_lock);
    free(backup);
    return ok;
}

static const struct flag flags[] = {
    {"verify", NULL, "also hash the files that are there already, and mend any that are damaged",
     false},
    {0},
};

const struct command backup_command = {
    "backup", "DIR BACKUP", 2, 2, "Copy a project, running or not; again, only what is new",
    flags,    run};
