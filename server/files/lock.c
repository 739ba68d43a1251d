#include "server/files/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>

#include "common/file.h"

static bool lock_store(const char *folder, int operation, int *fd, struct error *err)
{
    const struct path path = path_join(folder, STORE_LOCK_FILE);

    *fd = open(path.text, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (*fd < 0)
        return error_errno(err, "cannot open %s", path.text);
    if (flock(*fd, operation) == 0)
        return true;
    return errno == EWOULDBLOCK
               ? error_set(err, ERR_BUSY, "a backup or a check of %s is under way", folder)
               : error_errno(err, "cannot lock %s", path.text);
}

bool store_lock_shared(const char *folder, int *fd, struct error *err)
{
    return lock_store(folder, LOCK_SH, fd, err);
}

bool store_lock_alone(const char *folder, int *fd, struct error *err)
{
    return lock_store(folder, LOCK_EX | LOCK_NB, fd, err);
}
