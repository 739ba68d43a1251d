#include "agent/runner/syscall_filter.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <unistd.h>

#include "agent/runner/permits.h"

#define ALWAYS(name)                                                                               \
    {                                                                                              \
        SCMP_SYS(name), 0, 0, 0                                                                    \
    }

static const struct permit for_every_runner[] = {
    /* The descriptors that it was given. */
    ALWAYS(read),
    ALWAYS(pread64),
    ALWAYS(write),
    ALWAYS(writev),
    ALWAYS(recvmsg),
    ALWAYS(poll),
    ALWAYS(ppoll),
    ALWAYS(lseek),
    ALWAYS(fstat),
    ALWAYS(close),
    /* Memory. */
    ALWAYS(mmap),
    ALWAYS(munmap),
    ALWAYS(mremap),
    ALWAYS(mprotect),
    ALWAYS(brk),
    ALWAYS(sysinfo),
    ALWAYS(madvise),
    /* Threads, time and ending. */
    ALWAYS(futex),
    ALWAYS(sched_yield),
    ALWAYS(getpid),
    ALWAYS(gettid),
    ALWAYS(getrandom),
    ALWAYS(clock_gettime),
    ALWAYS(gettimeofday),
    ALWAYS(clock_nanosleep),
    ALWAYS(nanosleep),
    ALWAYS(rt_sigprocmask),
    ALWAYS(rt_sigreturn),
    ALWAYS(sigaltstack),
    ALWAYS(restart_syscall),
    {SCMP_SYS(rt_sigaction), 0, INT_BITS, SIGABRT},
    ALWAYS(exit),
    ALWAYS(exit_group),
};

static const struct permit for_the_driver[] = {
    PERMITS_FOR_NVIDIA,
    /* Landlock says which files. Its early versions miss truncation, and all of them O_PATH. */
    {SCMP_SYS(openat), 2, O_CREAT | O_TRUNC | O_PATH | O_DIRECTORY, 0},
    /* Not F_SETOWN, which is a way to signal another process. */
    {SCMP_SYS(fcntl), 1, INT_BITS, F_GETFD},
    {SCMP_SYS(fcntl), 1, INT_BITS, F_SETFD},
    {SCMP_SYS(fcntl), 1, INT_BITS, F_GETFL},
    {SCMP_SYS(fcntl), 1, INT_BITS, F_SETFL},
    ALWAYS(eventfd2),
    /* Threads, but no processes. */
    {SCMP_SYS(clone), 0, CLONE_THREAD, CLONE_THREAD},
    ALWAYS(set_robust_list),
    ALWAYS(rseq),
    ALWAYS(sched_getaffinity),
    ALWAYS(getuid),
    ALWAYS(geteuid),
};

static bool install(uint32_t otherwise, bool for_gpu, struct error *err)
{
    /* abort() signals its own process. */
    const struct permit own_signals = {SCMP_SYS(tgkill), 0, INT_BITS, (uint64_t)getpid()};
    scmp_filter_ctx filter = seccomp_init(otherwise);
    int result = filter ? seccomp_attr_set(filter, SCMP_FLTATR_CTL_TSYNC, 1) : -ENOMEM;

    if (result == 0)
        result = seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
    if (result == 0)
        result = permits_add(filter, for_every_runner, COUNT_OF(for_every_runner));
    if (result == 0)
        result = permits_add(filter, &own_signals, 1);
    if (result == 0 && for_gpu)
        result = permits_add(filter, for_the_driver, COUNT_OF(for_the_driver));
    /* A filter cannot see clone3's flags. This answer makes the C library use clone. */
    if (result == 0 && for_gpu)
        result = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0);
    if (result == 0)
        result = seccomp_load(filter);
    seccomp_release(filter);
    errno = -result;
    return result == 0 || error_errno(err, "nothing may run, because seccomp cannot be applied");
}

bool syscall_filter_for_cpu(struct error *err)
{
    return install(SCMP_ACT_TRAP, false, err);
}

bool syscall_filter_for_gpu(struct error *err)
{
    return install(SCMP_ACT_ERRNO(EPERM), true, err);
}
