#include "server/owner.h"

#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/log.h"
#include "common/process.h"
#include "server/config.h"

#define SERVICE_FOLDER "/var/lib/lull-server"

bool owner_is_service(const char *folder)
{
    struct stat given, service;

    return stat(folder, &given) == 0 && stat(SERVICE_FOLDER, &service) == 0 &&
           given.st_dev == service.st_dev && given.st_ino == service.st_ino && given.st_uid != 0;
}

static bool is_roots(const char *folder, const char *name)
{
    struct stat status;

    return lstat(path_join(folder, name).text, &status) == 0 && status.st_uid == 0;
}

bool owner_act_as(const char *folder, struct error *err)
{
    const uid_t before = geteuid();

    /* Whoever first ran the server made the lock, and the stored files are that user's too. */
    if ((is_roots(folder, DATABASE_FILE) || is_roots(folder, FOLDER_LOCK_FILE)) &&
        !owner_is_service(folder))
        return true;
    if (!process_become_owner(folder, err))
        return false;
    if (geteuid() != before) {
        const struct passwd *user = getpwuid(geteuid());

        log_line("Acting as the user %s, who owns %s.",
                 user ? user->pw_name : word_printf("%u", geteuid()).text, folder);
    }
    return true;
}
