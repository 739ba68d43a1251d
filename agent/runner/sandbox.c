#include "agent/runner/sandbox.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/capability.h>
#include <malloc.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "agent/runner/landlock.h"
#include "agent/runner/syscall_filter.h"
#include "common/channel.h"
#include "common/file.h"

#define GPU_DEVICE_NODES "/dev/nvidia"
/* The driver, the fatbin and compiling its PTX. A unit's buffers are on the GPU. */
#define GPU_RUNNER_MEMORY_BYTES (8 * GIB)

#if defined(__x86_64__)
#define CALL_ARGUMENT(context, n)                                                                  \
    ((context)->uc_mcontext.gregs[(int[]){REG_RDI, REG_RSI, REG_RDX}[n]])
#define CALL_RESULT(context) ((context)->uc_mcontext.gregs[REG_RAX])
#elif defined(__aarch64__)
#define CALL_ARGUMENT(context, n) ((context)->uc_mcontext.regs[n])
#define CALL_RESULT(context) ((context)->uc_mcontext.regs[0])
#else
#error "the sandbox does not know this processor's registers"
#endif

static volatile sig_atomic_t library_fd = -1;
/* Looked up beforehand, since that allocates: a refused fork() arrives holding malloc's lock. */
static const char *call_names[512];

static bool limit(int resource, int64_t amount, struct error *err)
{
    struct rlimit bounds;

#ifdef __SANITIZE_ADDRESS__
    if (resource == RLIMIT_AS || resource == RLIMIT_DATA)
        return true; /* the sanitizer has reserved terabytes */
#endif
    getrlimit(resource, &bounds);
    bounds.rlim_cur = bounds.rlim_max = LESSER(bounds.rlim_cur, (rlim_t)amount);
    return setrlimit(resource, &bounds) == 0 || error_errno(err, "cannot limit the runner");
}

bool sandbox_follow_parent(struct error *err)
{
    closefrom(CHANNEL_FD + 1);
    setsid();
    return prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 ||
           error_errno(err, "cannot tie the runner to its parent");
}

void sandbox_give_way(void)
{
    /* Where the kernel shares the CPU out by session first, only the session's own value counts. */
    int session = open("/proc/self/autogroup", O_WRONLY | O_CLOEXEC);

    if (session >= 0)
        file_write_all(session, "19", 2);
    file_close(&session);
    setpriority(PRIO_PROCESS, 0, 19);
    sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0});
}

bool sandbox_enter(struct error *err)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct no_capabilities[_LINUX_CAPABILITY_U32S_3] = {{0}};

    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        syscall(SYS_capset, &header, no_capabilities) != 0 || chdir("/") != 0)
        return error_errno(err, "cannot drop the runner's privileges");
    return sandbox_follow_parent(err) && limit(RLIMIT_CORE, 0, err);
}

/* The kernel has refused a call. The loader's two are answered from a descriptor that we already
 * hold, so nothing here can widen the filter; the rest end the process, saying what was tried. */
static void on_refused_call(int signal, siginfo_t *info, void *saved)
{
    ucontext_t *context = saved;
    const int kept_errno = errno;
    char line[128];

    (void)signal;
    if (info->si_syscall == SYS_openat && library_fd >= 0) {
        CALL_RESULT(context) = library_fd;
        library_fd = -1;
        return;
    }
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    if (info->si_syscall == SYS_newfstatat && *(const char *)CALL_ARGUMENT(context, 1) == '\0') {
        const long result =
            syscall(SYS_fstat, CALL_ARGUMENT(context, 0), CALL_ARGUMENT(context, 2));

        CALL_RESULT(context) = result == 0 ? 0 : -errno;
        errno = kept_errno;
        return;
    }
    const char *name =
        (size_t)info->si_syscall < COUNT_OF(call_names) ? call_names[info->si_syscall] : NULL;
    stpcpy(stpcpy(stpcpy(line, "\nit tried the system call "), name ? name : "?"),
           ", which is not allowed\n");
    file_write_all(STDERR_FILENO, line, strlen(line));
    _exit(RUNNER_EXIT_STOPPED);
}

bool sandbox_before_threads(struct error *err)
{
    const struct sigaction action = {.sa_sigaction = on_refused_call, .sa_flags = SA_SIGINFO};

    for (size_t call = 0; call < COUNT_OF(call_names); call++)
        call_names[call] = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, (int)call);
    /* A sanitizer's handler would make forbidden calls, and so hide the real cause. */
    signal(SIGSEGV, SIG_DFL);
    /* With more arenas than one, malloc reads files under /proc and /sys. */
    mallopt(M_ARENA_MAX, 1);
    return (sigaction(SIGSYS, &action, NULL) == 0 && prctl(PR_SET_DUMPABLE, 0) == 0) ||
           error_errno(err, "cannot prepare the runner's confinement");
}

bool sandbox_for_cpu(int64_t memory_bytes, struct error *err)
{
    return limit(RLIMIT_AS, memory_bytes, err) && limit(RLIMIT_FSIZE, 0, err) &&
           syscall_filter_for_cpu(err);
}

void *sandbox_load_library(int fd)
{
    library_fd = fd;
    /* No such path is ever looked up: the loader's first open is given `fd`. */
    return dlopen("/bundle/cpu-variant", RTLD_NOW | RTLD_LOCAL);
}

static bool without_landlock(const struct gpu_sandbox *sandbox, struct error *err)
{
    if (err->code != ERR_NOT_FOUND)
        return false;
    error_append(err,
                 ", so work on a GPU cannot be kept from this user's files. To accept that, set "
                 "accept_weak_confinement = yes in the agent's agent.conf");
    return sandbox->accepts_no_landlock || error_recode(err, ERR_SYSTEM);
}

static void count_entry(void *count, const char *name)
{
    (void)name;
    ++*(int *)count;
}

bool sandbox_before_driver(const struct gpu_sandbox *sandbox, struct error *err)
{
    /* Not all of /proc, which would show the owner's processes to the driver's threads. */
    static const char *const readable[] = {
        "/usr",          "/lib",          "/lib64",           "/etc/ld.so.cache", "/sys",
        "/proc/self",    "/proc/driver",  "/proc/sys",        "/proc/cpuinfo",    "/proc/meminfo",
        "/proc/devices", "/proc/modules", "/proc/filesystems"};
    struct landlock rules;
    glob_t nodes = {0};
    int threads = 0;

    folder_each("/proc/self/task", count_entry, &threads);
    if (threads != 1)
        return error_set(err, ERR_SYSTEM, "the runner has %d threads, so it cannot be confined",
                         threads);
    if (!landlock_begin(&rules, err))
        return without_landlock(sandbox, err);
    for (size_t i = 0; i < COUNT_OF(readable); i++)
        landlock_allow(&rules, readable[i], LANDLOCK_READ);
    landlock_allow(&rules, sandbox->driver_folder, LANDLOCK_READ);
    /* The driver names its threads there, and gives up if it cannot. */
    landlock_allow(&rules, "/proc/self/task", LANDLOCK_READ_WRITE);
    glob(GPU_DEVICE_NODES "*", 0, NULL, &nodes);
    for (size_t i = 0; i < nodes.gl_pathc; i++)
        landlock_allow(&rules, nodes.gl_pathv[i], LANDLOCK_READ_WRITE);
    globfree(&nodes);
    return landlock_enforce(&rules, err);
}

static void allow_if_gpu_node(void *rules, const char *descriptor)
{
    struct path target = {{0}};

    if (readlink(path_join("/proc/self/fd", descriptor).text, target.text, sizeof target.text - 1) >
            0 &&
        text_starts_with(target.text, GPU_DEVICE_NODES))
        landlock_allow(rules, target.text, LANDLOCK_READ_WRITE);
}

static bool keep_only_open_nodes(const struct gpu_sandbox *sandbox, struct error *err)
{
    struct landlock rules;

    if (!landlock_begin(&rules, err))
        return without_landlock(sandbox, err);
    folder_each("/proc/self/fd", allow_if_gpu_node, &rules);
    return landlock_enforce(&rules, err);
}

bool sandbox_after_context(const struct gpu_sandbox *sandbox, struct error *err)
{
    return keep_only_open_nodes(sandbox, err) && limit(RLIMIT_DATA, GPU_RUNNER_MEMORY_BYTES, err) &&
           limit(RLIMIT_FSIZE, 0, err) && syscall_filter_for_gpu(err);
}
