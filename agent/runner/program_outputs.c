#include "agent/runner/program_outputs.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

static struct word path_of(int fd)
{
    return word_printf("/proc/self/fd/%d", fd);
}

/* Gives a descriptor that opens nothing, or -1. It undoes any mode that would keep us out. */
static int find(int scratch_fd, const char *name)
{
    struct path parts = path_printf("%s", name);
    int fd = fcntl(scratch_fd, F_DUPFD_CLOEXEC, 0);
    char *rest = NULL;
    struct stat status;

    for (char *part = strtok_r(parts.text, "/", &rest); part && fd >= 0;
         part = strtok_r(NULL, "/", &rest)) {
        if (fstat(fd, &status) == 0 && S_ISDIR(status.st_mode))
            chmod(path_of(fd).text, 0700);
        const int next = openat(fd, part, O_PATH | O_NOFOLLOW | O_CLOEXEC), cause = errno;
        close(fd);
        fd = next;
        errno = cause;
    }
    return fd;
}

static bool copy_out(int found, const char *path, int64_t size_bytes, struct error *err)
{
    chmod(path_of(found).text, 0400);
    int from = open(path_of(found).text, O_RDONLY | O_CLOEXEC);
    int to = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    ssize_t size = 0;

    while (from >= 0 && to >= 0 && size_bytes > 0 &&
           (size = sendfile(to, from, NULL, (size_t)LESSER(size_bytes, GIB))) > 0)
        size_bytes -= size;
    const bool ok =
        (from >= 0 && to >= 0 && size_bytes == 0) || error_errno(err, "cannot write %s", path);
    if (!ok && to >= 0)
        unlink(path);
    file_close(&from);
    file_close(&to);
    return ok || error_recode(err, ERR_SYSTEM);
}

static bool check(int found, const struct program_file *output, struct stat *status,
                  struct error *err)
{
    if (fstat(found, status) != 0)
        return error_errno(err, "cannot look at the output %s", output->name);
    if (!S_ISREG(status->st_mode))
        return error_set(err, ERR_UNIT, "the program's output %s is not a plain file",
                         output->name);
    return status->st_size <= output->max_bytes ||
           error_set(err, ERR_UNIT, "the program's output %s is %s, over its limit of %s",
                     output->name, word_bytes(status->st_size).text,
                     word_bytes(output->max_bytes).text);
}

bool output_bring_out(int scratch_fd, const struct program_file *output, int64_t *size_bytes,
                      struct error *err)
{
    int found = find(scratch_fd, output->name);
    struct stat status;

    *size_bytes = -1;
    if (found < 0 && errno == ENOTDIR)
        return error_set(err, ERR_UNIT, "the program's output %s is not in a plain folder",
                         output->name);
    if (found < 0)
        return errno == ENOENT || error_errno(err, "cannot look for the output %s", output->name);
    const bool ok =
        check(found, output, &status, err) && copy_out(found, output->path, status.st_size, err);
    if (ok)
        *size_bytes = status.st_size;
    file_close(&found);
    return ok;
}
