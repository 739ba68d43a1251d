#include "common/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/decoder.h"

#define CHUNK_BYTES 65536

struct path path_printf(const char *format, ...)
{
    struct path path;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(path.text, sizeof path.text, format, arguments);
    va_end(arguments);
    return path;
}

struct path path_join(const char *folder, const char *name)
{
    const size_t size = strlen(folder);

    return path_printf("%s%s%s", folder, size && folder[size - 1] == '/' ? "" : "/", name);
}

struct path path_parent(const char *path)
{
    size_t size = strlen(path);

    while (size > 1 && path[size - 1] == '/')
        size--;
    while (size > 0 && path[size - 1] != '/')
        size--;
    if (size == 0)
        return path_printf(".");
    return path_printf("%.*s", (int)GREATER(size - 1, 1), path);
}

bool path_make_absolute(struct path *path, struct error *err)
{
    struct path here;

    if (path->text[0] == '/')
        return true;
    if (!getcwd(here.text, sizeof here.text))
        return error_errno(err, "cannot find the current folder");
    *path = path_join(here.text, path->text);
    return true;
}

bool path_for_user(const char *variable, const char *fallback, struct path *path, struct error *err)
{
    const char *chosen = getenv(variable), *home = getenv("HOME");

    if (chosen && chosen[0] == '/')
        *path = path_join(chosen, "lull");
    else if (home && home[0])
        *path = path_printf("%s/%s/lull", home, fallback);
    else
        return error_set(err, ERR_SYSTEM, "neither %s nor HOME is set", variable);
    return true;
}

bool file_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

bool file_open(const char *path, int *fd, int64_t *size_bytes, struct error *err)
{
    struct stat status;

    /* Without O_NONBLOCK, a named pipe would hang here. */
    *fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (*fd < 0)
        return error_errno(err, "cannot open %s", path);
    if (fstat(*fd, &status) != 0 || !S_ISREG(status.st_mode)) {
        file_close(fd);
        return error_set(err, ERR_INVALID, "%s is not a regular file", path);
    }
    if (size_bytes)
        *size_bytes = status.st_size;
    return true;
}

void file_close(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

bool file_read(const char *path, int64_t limit_bytes, struct text *content, struct error *err)
{
    char chunk[4096];
    int64_t total = 0;
    ssize_t size;
    int fd;

    if (!file_open(path, &fd, NULL, err))
        return false;
    text_add(content, "", 0);
    while ((size = read(fd, chunk, sizeof chunk)) > 0 && (total += size) <= limit_bytes)
        text_add(content, chunk, (size_t)size);
    if (size < 0)
        error_record_errno(err, "cannot read %s", path);
    else if (size > 0)
        error_record(err, ERR_TOO_LARGE, "%s is larger than the limit of %s", path,
                     word_bytes(limit_bytes).text);
    close(fd);
    return size == 0;
}

bool file_read_text(const char *path, int64_t limit_bytes, struct text *content, struct error *err)
{
    if (!file_read(path, limit_bytes, content, err))
        return false;
    return decoder_rewrite(content, err) || error_prefix(err, "%s", path);
}

bool file_read_at(int fd, void *bytes, size_t size, int64_t offset)
{
    for (size_t done = 0; done < size;) {
        const ssize_t got = pread(fd, (char *)bytes + done, size - done, offset + (off_t)done);

        if (got == 0)
            errno = ENODATA;
        if (got <= 0 && errno != EINTR)
            return false;
        done += (size_t)GREATER(got, 0);
    }
    return true;
}

bool file_write_at(int fd, const void *bytes, size_t size, int64_t offset)
{
    for (size_t done = 0; done < size;) {
        const ssize_t written =
            pwrite(fd, (const char *)bytes + done, size - done, offset + (int64_t)done);

        if (written < 0 && errno != EINTR)
            return false;
        done += (size_t)GREATER(written, 0);
    }
    return true;
}

bool file_write_all(int fd, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        const ssize_t put = write(fd, (const char *)bytes + done, size - done);

        if (put < 0 && errno != EINTR)
            return false;
        done += (size_t)GREATER(put, 0);
    }
    return true;
}

bool file_commit(int fd, const char *from, const char *to, struct error *err)
{
    if (fsync(fd) != 0 || rename(from, to) != 0)
        return error_errno(err, "cannot write %s", to);
    return folder_sync(path_parent(to).text, err);
}

bool file_write(const char *path, const void *bytes, size_t size, mode_t mode, struct error *err)
{
    struct path draft = path_printf("%s.XXXXXX", path);
    const int fd = mkostemp(draft.text, O_CLOEXEC);

    if (fd < 0)
        return error_errno(err, "cannot write %s", path);
    const bool ok = fchmod(fd, mode) == 0 && file_write_all(fd, bytes, size)
                        ? file_commit(fd, draft.text, path, err)
                        : error_errno(err, "cannot write %s", path);
    close(fd);
    if (!ok)
        unlink(draft.text);
    return ok;
}

bool file_copy(const char *from, const char *to, struct error *err)
{
    char chunk[CHUNK_BYTES];
    ssize_t size = -1;
    int source;

    if (!file_open(from, &source, NULL, err))
        return false;
    int target = open(to, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    while (target >= 0 && (size = read(source, chunk, sizeof chunk)) > 0)
        if (!file_write_all(target, chunk, (size_t)size))
            break;
    if (size != 0)
        error_record_errno(err, "cannot copy %s to %s", from, to);
    close(source);
    file_close(&target);
    return size == 0;
}

bool folder_make(const char *path, mode_t mode, struct error *err)
{
    struct path part = path_printf("%s", path);
    struct stat status;

    for (char *end = part.text; *end;) {
        end += strspn(end, "/");
        end += strcspn(end, "/");
        const char kept = *end;
        *end = '\0';
        if (stat(part.text, &status) != 0) {
            if (mkdir(part.text, mode) != 0 && errno != EEXIST)
                return error_errno(err, "cannot make the folder %s", part.text);
            if (!folder_sync(path_parent(part.text).text, err))
                return false;
        }
        *end = kept;
    }
    if (stat(path, &status) != 0 || !S_ISDIR(status.st_mode))
        return error_set(err, ERR_INVALID, "\"%s\" is not a folder", path);
    return true;
}

bool folder_make_temporary(struct path *path, struct error *err)
{
    const char *chosen = getenv("TMPDIR");
    const char *parent = chosen && chosen[0] == '/' ? chosen : "/tmp";

    *path = path_join(parent, "lull-XXXXXX");
    return mkdtemp(path->text) || error_errno(err, "cannot make a folder in %s", parent);
}

bool folder_sync(const char *path, struct error *err)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* Some network file systems cannot sync a folder, and say so with EINVAL. */
    const bool ok = (fd >= 0 && (fsync(fd) == 0 || errno == EINVAL)) ||
                    error_errno(err, "cannot sync the folder %s", path);

    file_close(&fd);
    return ok;
}

static void note_entry(void *context, const char *name)
{
    (void)name;
    *(bool *)context = false;
}

bool folder_is_empty(const char *path)
{
    bool empty = true;

    folder_each(path, note_entry, &empty);
    return empty;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    remove(path);
    return 0;
}

void folder_remove(const char *path)
{
    nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

void folder_each(const char *path, void (*visit)(void *context, const char *name), void *context)
{
    struct dirent **entries = NULL;
    const int count = scandir(path, &entries, NULL, alphasort);

    for (int i = 0; i < count; i++) {
        if (!text_equal(entries[i]->d_name, ".") && !text_equal(entries[i]->d_name, ".."))
            visit(context, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
}

bool folder_lock(const char *path, int *fd, struct error *err)
{
    const struct path lock = path_join(path, FOLDER_LOCK_FILE);

    *fd = open(lock.text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (*fd < 0)
        return error_errno(err, "cannot open %s", lock.text);
    if (flock(*fd, LOCK_EX | LOCK_NB) == 0)
        return true;
    if (errno == EWOULDBLOCK)
        error_record(err, ERR_BUSY, "%s is in use by another process", path);
    else
        error_record_errno(err, "cannot lock %s", lock.text);
    file_close(fd);
    return false;
}
