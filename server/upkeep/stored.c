#include "server/upkeep/stored.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "db/files.h"
#include "server/files/measure.h"

bool stored_claim_project(const char *folder, int *lock, struct error *err)
{
    struct stat status;

    if (stat(folder, &status) == 0 && status.st_uid != geteuid())
        return error_set(err, ERR_FORBIDDEN,
                         "%s belongs to another user, who could not read what this would write: "
                         "run it as that user",
                         folder);
    return folder_lock(folder, lock, err) ||
           (err->code == ERR_BUSY &&
            error_set(err, ERR_BUSY, "%s is in use: stop its server first", folder));
}

bool stored_each(struct db *db, stored_visitor *visit, void *context, struct error *err)
{
    struct file_ref file = {0};

    for (struct hash last = {0}; db_file_following(db, &file, err); last = file.sha256) {
        /* That would send the walk back, for ever. */
        if (memcmp(&file.sha256, &last, sizeof last) <= 0)
            return error_set(err, ERR_STORE, "a row of the table file has a damaged hash");
        if (!visit(context, &file, err))
            return false;
    }
    return err->code == ERR_NOT_FOUND;
}

struct reading {
    const struct file_ref *file;
    const char *path; /* of the copy */
    int fd;           /* or -1, for none */
    struct measure measure;
    bool is_copy_at_fault;
};

static bool cannot_write(const char *path, struct error *err)
{
    return error_errno(err, "cannot write %s", path) || error_recode(err, ERR_SYSTEM);
}

static bool take_bytes(void *context, const char *bytes, size_t size, struct error *err)
{
    struct reading *reading = context;

    measure_add(&reading->measure, bytes, size, err);
    if (reading->measure.size_bytes > reading->file->size_bytes)
        return error_set(err, ERR_UNTRUSTED, "it has more than its %" PRId64 " bytes",
                         reading->file->size_bytes);
    reading->is_copy_at_fault = reading->fd >= 0 && !file_write_all(reading->fd, bytes, size);
    return !reading->is_copy_at_fault || cannot_write(reading->path, err);
}

static bool read_checked(struct store *store, struct reading *reading, struct error *err)
{
    const struct file_ref *file = reading->file;

    measure_start(&reading->measure);
    const bool is_read = store_read(store, &file->sha256, take_bytes, reading, err);
    const struct file_ref found = measure_finish(&reading->measure);
    if (is_read && found.size_bytes < file->size_bytes)
        error_record(err, ERR_UNTRUSTED, "it has %" PRId64 " of its %" PRId64 " bytes",
                     found.size_bytes, file->size_bytes);
    else if (is_read && !hash_equal(&found.sha256, &file->sha256))
        error_record(err, ERR_UNTRUSTED, "its SHA-256 begins %s", hash_brief(&found.sha256).text);
    else if (is_read)
        return true;
    const struct word hex = hash_format(&file->sha256);
    if (err->code == ERR_NOT_FOUND)
        return error_set(err, ERR_NOT_FOUND, "the stored file %s is missing", hex.text);
    /* One bad sector must not stop every backup, or the restore that would mend it. */
    if (err->code == ERR_SYSTEM && !reading->is_copy_at_fault)
        err->code = ERR_UNTRUSTED;
    return err->code == ERR_UNTRUSTED &&
           error_prefix(err, "the stored file %s is damaged", hex.text);
}

bool stored_verify(struct store *store, const struct file_ref *file, struct error *err)
{
    return read_checked(store, &(struct reading){file, .fd = -1}, err);
}

bool stored_copy(struct store *store, const struct file_ref *file, const char *path,
                 struct error *err)
{
    const struct path folder = path_parent(path), draft = path_join(folder.text, STORED_DRAFT_FILE);
    struct reading reading = {file, path, .fd = -1};

    if (!folder_make(folder.text, 0700, err))
        return error_recode(err, ERR_SYSTEM);
    reading.fd = open(draft.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (reading.fd < 0)
        return cannot_write(path, err);
    const bool ok =
        read_checked(store, &reading, err) &&
        (file_commit(reading.fd, draft.text, path, err) || error_recode(err, ERR_SYSTEM));
    close(reading.fd);
    if (!ok)
        unlink(draft.text);
    return ok;
}

bool stored_is_lost(const struct error *err)
{
    return err->code == ERR_NOT_FOUND || err->code == ERR_UNTRUSTED;
}
