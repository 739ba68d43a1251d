#include "server/files/store.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

struct path store_path(const char *folder, const struct hash *sha256)
{
    const struct word hex = hash_format(sha256);

    return path_printf("%s/files/%.2s/%s", folder, hex.text, hex.text);
}

struct store {
    struct path folder;
};

bool store_open(const char *folder, const struct config *config, struct store **store,
                struct error *err)
{
    (void)config, (void)err;
    *store = memory_copy(&(struct store){path_printf("%s", folder)}, sizeof **store);
    return true;
}

void store_close(struct store *store)
{
    free(store);
}

bool store_read(struct store *store, const struct hash *sha256, store_sink *sink, void *context,
                struct error *err)
{
    const struct path path = store_path(store->folder.text, sha256);
    char chunk[65536];
    ssize_t size;
    int fd;
    bool ok = file_open(path.text, &fd, NULL, err);

    while (ok && (size = read(fd, chunk, sizeof chunk)) != 0)
        ok = size > 0 ? sink(context, chunk, (size_t)size, err)
                      : error_errno(err, "cannot read %s", path.text);
    file_close(&fd);
    return ok;
}

bool store_put(struct store *store, const struct file_ref *file, const char *path,
               struct error *err)
{
    const struct path target = store_path(store->folder.text, &file->sha256);

    return folder_make(path_parent(target.text).text, 0700, err) &&
           file_copy(path, target.text, err);
}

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

bool staged_finish(const char *folder, struct staged *staged, const struct hash *expected,
                   struct error *err)
{
    const struct path target = store_path(folder, expected);
    struct file_ref found;

    if (!hash_file(staged->fd, &found, err))
        return false;
    if (!hash_equal(&found.sha256, expected)) {
        unlink(staged->path);
        return error_set(
            err, ERR_UNTRUSTED,
            "the SHA-256 of what was uploaded begins %s, not %s; it has been thrown away",
            hash_brief(&found.sha256).text, hash_brief(expected).text);
    }
    return (folder_make(path_parent(target.text).text, 0700, err) &&
            file_commit(staged->fd, staged->path, target.text, err)) ||
           error_recode(err, ERR_SYSTEM);
}

void staged_close(struct staged *staged)
{
    if (staged->path)
        file_close(&staged->fd);
    free(staged->path);
    staged->path = NULL;
}

struct sweep {
    const char *folder;
    int64_t wall_ms;
};

static void remove_if_old(void *context, const char *name)
{
    const struct sweep *sweep = context;
    const struct path path = staging_path(sweep->folder, name);
    struct stat status;

    if (stat(path.text, &status) == 0 && status.st_mtime < sweep->wall_ms / 1000)
        unlink(path.text);
}

void staged_remove_older(const char *folder, int64_t wall_ms)
{
    folder_each(staging_path(folder, "").text, remove_if_old, &(struct sweep){folder, wall_ms});
}
