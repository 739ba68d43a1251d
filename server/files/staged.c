#include "server/files/staged.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static struct path staging_path(const char *folder, const char *name)
{
    return path_printf("%s/staging/%s", folder, name);
}

int64_t staged_size(const char *folder, const char *name)
{
    struct stat status;

    return stat(staging_path(folder, name).text, &status) == 0 ? status.st_size : 0;
}

bool staged_open(const char *folder, const char *name, int64_t offset, struct staged *staged,
                 struct error *err)
{
    struct stat opened, named;

    *staged = (struct staged){-1, string_copy(staging_path(folder, name).text), offset};
    if (!folder_make(staging_path(folder, "").text, 0700, err))
        return false;
    staged->fd = open(staged->path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (staged->fd < 0)
        return error_errno(err, "cannot write %s", staged->path) || error_recode(err, ERR_SYSTEM);
    /* Between our open and our lock, another upload may have moved this very file to the store. */
    if (flock(staged->fd, LOCK_EX | LOCK_NB) != 0 || fstat(staged->fd, &opened) != 0 ||
        stat(staged->path, &named) != 0 || opened.st_ino != named.st_ino)
        return error_set(err, ERR_BUSY, "another upload of this file is under way");
    if (offset == STAGED_END) {
        staged->size_bytes = opened.st_size;
        return true;
    }
    if (offset > opened.st_size)
        return error_set(err, ERR_CONFLICT,
                         "the offset is %" PRId64 ", but only %" PRId64 " bytes have come", offset,
                         (int64_t)opened.st_size);
    return ftruncate(staged->fd, offset) == 0 || error_errno(err, "cannot write %s", staged->path);
}

bool staged_add(struct staged *staged, const void *bytes, size_t size, struct error *err)
{
    staged->size_bytes += (int64_t)size;
    return file_write_all(staged->fd, bytes, size) ||
           error_errno(err, "cannot write %s", staged->path);
}

bool staged_check(const struct file_ref *found, const struct file_ref *expected, struct error *err)
{
    return (hash_equal(&found->sha256, &expected->sha256) &&
            found->size_bytes == expected->size_bytes) ||
           error_set(err, ERR_UNTRUSTED,
                     "the SHA-256 of what was uploaded begins %s, not %s; it has been thrown away",
                     hash_brief(&found->sha256).text, hash_brief(&expected->sha256).text);
}

bool staged_verify(struct staged *staged, const struct file_ref *expected, struct error *err)
{
    struct file_ref found;

    if (!hash_file(staged->fd, &found, err))
        return false;
    if (staged_check(&found, expected, err))
        return true;
    unlink(staged->path);
    return false;
}

bool staged_store(struct store *store, struct staged *staged, const struct file_ref *file,
                  struct error *err)
{
    const struct path target = store_path(store_folder(store), &file->sha256);

    if (!store_bucket(store))
        return (folder_make(path_parent(target.text).text, 0700, err) &&
                file_commit(staged->fd, staged->path, target.text, err)) ||
               error_recode(err, ERR_SYSTEM);
    if (!store_put(store, file, staged->path, err))
        return false;
    unlink(staged->path);
    return true;
}

void staged_close(struct staged *staged)
{
    if (staged->path)
        file_close(&staged->fd);
    free(staged->path);
    staged->path = NULL;
}

struct search {
    const char *folder;
    int64_t wall_ms;
    void (*visit)(void *context, struct staged *staged);
    void *context;
};

static void visit_if_old(void *context, const char *name)
{
    const struct search *search = context;
    struct staged staged = {0};
    struct error unused;
    struct stat status;

    if (stat(staging_path(search->folder, name).text, &status) == 0 &&
        status.st_mtime < search->wall_ms / 1000 &&
        staged_open(search->folder, name, STAGED_END, &staged, &unused))
        search->visit(search->context, &staged);
    staged_close(&staged);
}

void staged_each_older(const char *folder, int64_t wall_ms,
                       void (*visit)(void *context, struct staged *staged), void *context)
{
    folder_each(staging_path(folder, "").text, visit_if_old,
                &(struct search){folder, wall_ms, visit, context});
}
