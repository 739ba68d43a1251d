#include "agent/runner/program_system.h"

#include <stdlib.h>
#include <sys/utsname.h>

#include "common/file.h"

const char *system_remedy(enum system_step failed, const struct system_facts *facts)
{
    if (failed == SYSTEM_NAMESPACES && facts->has_no_user_namespaces)
        return "User namespaces are turned off: as root, run \"sysctl "
               "user.max_user_namespaces=10000\"";
    if (failed == SYSTEM_NAMESPACES && facts->has_them_for_root_only && !facts->is_root)
        return "Only root may make user namespaces: as root, run \"sysctl "
               "kernel.unprivileged_userns_clone=1\"";
    if (failed == SYSTEM_PROC)
        return "Parts of /proc or /sys are covered up. Start a container with \"--security-opt "
               "systempaths=unconfined\", and a systemd service without ProtectKernelTunables, "
               "ProtectKernelLogs, ProtectControlGroups and ProcSubset";
    if (failed == SYSTEM_USERS && facts->is_root)
        return "Root runs programs as user 65534, and here it may not become that user: run as an "
               "ordinary user";
    if (facts->has_apparmor_limit && !facts->is_root)
        return "AppArmor keeps user namespaces from lull-runner, as on Ubuntu 24.04: install the "
               "profile that docs/confinement.md gives";
    return "Something forbids namespaces or mounts. Start a container with \"--security-opt "
           "seccomp=unconfined --security-opt apparmor=unconfined\", and a systemd service without "
           "RestrictNamespaces and SystemCallFilter";
}

/* Before 5.14 the limit on processes counted all of a user's, in whichever namespace. */
bool system_is_recent(const char *release)
{
    char *rest;
    const long major = strtol(release, &rest, 10);

    return major > 5 || (major == 5 && *rest == '.' && strtol(rest + 1, NULL, 10) >= 14);
}

bool system_check_kernel(struct error *err)
{
    struct utsname system = {0};

    uname(&system);
    return system_is_recent(system.release) ||
           error_set(err, ERR_SYSTEM,
                     SYSTEM_REFUSAL ": its kernel is %s. Install Linux 5.14 or later",
                     system.release);
}

static bool setting_is(const char *name, const char *value)
{
    struct text content = {0};
    struct error unused;
    const bool is = file_read(path_join("/proc/sys", name).text, KIB, &content, &unused) &&
                    text_equal(text_string(&content), value);

    text_free(&content);
    return is;
}

bool system_refuse(enum system_step failed, bool is_root, struct error *err)
{
    const struct system_facts facts = {
        is_root, setting_is("user/max_user_namespaces", "0\n"),
        setting_is("kernel/unprivileged_userns_clone", "0\n"),
        setting_is("kernel/apparmor_restrict_unprivileged_userns", "1\n")};

    error_record_prefix(err, SYSTEM_REFUSAL);
    error_append(err, ". %s", system_remedy(failed, &facts));
    return error_recode(err, ERR_SYSTEM);
}
