#include "agent/runner/program_powers.h"

#include <grp.h>
#include <linux/capability.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/runner/landlock.h"
#include "agent/runner/program_root.h"

/* Its first version forbids moving a file to another folder, which programs do. */
#define LEAST_LANDLOCK 2

static bool drop_identity(bool is_root, struct error *err)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct no_capabilities[_LINUX_CAPABILITY_U32S_3] = {{0}};

    for (int capability = 0; prctl(PR_CAPBSET_DROP, capability) == 0; capability++)
        continue;
    /* A change of user clears the last two, so they follow it. A process group reaches across
     * namespaces, so we leave the runner's. */
    return ((!is_root || setgroups(0, NULL) == 0) &&
            setresgid(PROGRAM_USER, PROGRAM_USER, PROGRAM_USER) == 0 &&
            setresuid(PROGRAM_USER, PROGRAM_USER, PROGRAM_USER) == 0 &&
            syscall(SYS_capset, &header, no_capabilities) == 0 &&
            prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && setsid() >= 0 &&
            prctl(PR_SET_DUMPABLE, 0) == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0) ||
           error_errno(err, "cannot drop the program's privileges");
}

static bool lower_limits(struct error *err)
{
    static const struct {
        int resource;
        rlim_t most;
    } limits[] = {
        {RLIMIT_CORE, 1}, /* unlike 0, this also keeps a core from the owner's crash reporter */
        {RLIMIT_NOFILE, 1024}, {RLIMIT_SIGPENDING, 1024}, {RLIMIT_NICE, 0}, {RLIMIT_RTPRIO, 0},
    };
    struct rlimit bounds;

    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        getrlimit(limits[i].resource, &bounds);
        bounds.rlim_cur = bounds.rlim_max = LESSER(bounds.rlim_max, limits[i].most);
        if (setrlimit(limits[i].resource, &bounds) != 0)
            return error_errno(err, "cannot limit the program");
    }
    return true;
}

/* The mounts already say all this. It is a second wall, should one of them give way. */
static bool add_landlock(struct error *err)
{
    static const char *const own[] = {ROOT_SCRATCH, "/tmp", "/dev/shm"};
    struct landlock rules;

    if (!landlock_begin(&rules, err))
        return err->code == ERR_NOT_FOUND;
    if (rules.version < LEAST_LANDLOCK) {
        close(rules.fd);
        return true;
    }
    landlock_allow(&rules, "/", LANDLOCK_READ_RUN);
    landlock_allow(&rules, "/dev", LANDLOCK_READ_WRITE);
    landlock_allow(&rules, "/proc", LANDLOCK_READ_WRITE); /* the driver names its threads there */
    for (size_t i = 0; i < COUNT_OF(own); i++)
        landlock_allow(&rules, own[i], LANDLOCK_ANYTHING);
    return landlock_enforce(&rules, err);
}

/* Otherwise the program would fail, and be blamed. */
static bool check_gpu_access(const struct init_setup *setup, struct error *err)
{
    const struct word node = word_printf("/dev/nvidia%d", setup->gpu.minor);

    return !setup->gpu.exists || setup->gpu.minor < 0 || access(node.text, R_OK | W_OK) == 0 ||
           error_set(err, ERR_SYSTEM,
                     "programs may not open %s. Run as an ordinary user in the group that owns it",
                     node.text);
}

bool powers_drop(const struct init_setup *setup, struct error *err)
{
    return drop_identity(setup->is_root, err) && lower_limits(err) && add_landlock(err) &&
           check_gpu_access(setup, err);
}
