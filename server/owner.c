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

bool owner_act_as(const char *folder, struct error *err)
{
    const uid_t before = geteuid();
    struct stat database;

    if (lstat(path_join(folder, DATABASE_FILE).text, &database) == 0 && database.st_uid == 0 &&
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
