/* What a restore does with stored files. */
#include <limits.h>
#include <stdlib.h>

#include "common/log.h"
#include "db/files.h"
#include "db/upkeep.h"
#include "server/upkeep/restore.h"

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
    return restore_blame_backup(err);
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
    if (!is_elsewhere && realpath(restore_in_draft(restore, part).text, drafted))
        text_copy_printable(authority, sizeof config.s3.authority, drafted);
    return walk_store(restore, &config, restore->restored, visit, err);
}

bool restore_verify_files(struct restore *restore, struct error *err)
{
    return walk_new_store(restore, verify_file, err);
}

bool restore_put_files(struct restore *restore, struct error *err)
{
    return walk_new_store(restore, put_file, err);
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
bool restore_save_newer_files(struct restore *restore, struct error *err)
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
