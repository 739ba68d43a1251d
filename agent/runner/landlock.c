#include "agent/runner/landlock.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/file.h"

/* The kernel's interface is spelled out, since the headers that we build with may be older than
 * the kernel that we run on. */
#define ASK_VERSION 1U
#define RULE_PATH_BENEATH 1
#define ACCESS_RUN (UINT64_C(1) << 0)
#define ACCESS_WRITE_FILE (UINT64_C(1) << 1)
#define ACCESS_READ_FILE (UINT64_C(1) << 2)
#define ACCESS_READ_FOLDER (UINT64_C(1) << 3)
#define ACCESS_TRUNCATE (UINT64_C(1) << 14)
#define ACCESS_IOCTL (UINT64_C(1) << 15)
#define NETWORK_BIND_AND_CONNECT 3
#define SCOPE_SOCKETS_AND_SIGNALS 3

struct ruleset {
    uint64_t files, network, scopes;
};

struct __attribute__((packed)) path_rule {
    uint64_t access;
    int32_t fd;
};

static uint64_t known_file_access(int version)
{
    const int bits = version >= 5 ? 16 : version >= 3 ? 15 : version >= 2 ? 14 : 13;

    return (UINT64_C(1) << bits) - 1;
}

bool landlock_begin(struct landlock *rules, struct error *err)
{
    rules->version = (int)syscall(SYS_landlock_create_ruleset, NULL, 0, ASK_VERSION);
    if (rules->version < 1)
        return error_set(err, ERR_NOT_FOUND, "this kernel has no Landlock, or has it turned off");
    const struct ruleset handled = {known_file_access(rules->version),
                                    rules->version >= 4 ? NETWORK_BIND_AND_CONNECT : 0,
                                    rules->version >= 6 ? SCOPE_SOCKETS_AND_SIGNALS : 0};
    rules->fd = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    return rules->fd >= 0 || error_errno(err, "cannot make a Landlock ruleset");
}

void landlock_allow(const struct landlock *rules, const char *path, enum landlock_use use)
{
    struct path_rule rule = {ACCESS_READ_FILE, open(path, O_PATH | O_CLOEXEC)};
    struct stat status;

    if (rule.fd < 0)
        return;
    if (fstat(rule.fd, &status) == 0 && S_ISDIR(status.st_mode))
        rule.access |= ACCESS_READ_FOLDER;
    if (use == LANDLOCK_READ_WRITE)
        rule.access |= ACCESS_WRITE_FILE | ACCESS_TRUNCATE | ACCESS_IOCTL;
    if (use == LANDLOCK_READ_RUN)
        rule.access |= ACCESS_RUN;
    if (use == LANDLOCK_ANYTHING)
        rule.access = UINT64_MAX;
    rule.access &= known_file_access(rules->version);
    /* A rule that is refused only leaves less allowed. */
    syscall(SYS_landlock_add_rule, rules->fd, RULE_PATH_BENEATH, &rule, 0);
    close(rule.fd);
}

bool landlock_enforce(struct landlock *rules, struct error *err)
{
    const bool ok = syscall(SYS_landlock_restrict_self, rules->fd, 0) == 0 ||
                    error_errno(err, "cannot apply Landlock");

    file_close(&rules->fd);
    return ok;
}
