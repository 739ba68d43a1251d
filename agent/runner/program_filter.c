#include "agent/runner/program_filter.h"

#include <errno.h>
#include <sched.h>
#include <seccomp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "agent/runner/permits.h"

#define NAMESPACE_FLAGS                                                                            \
    (CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS |     \
     CLONE_NEWCGROUP)
/* What newer C libraries ask in place of TCGETS. Its header clashes with theirs. */
#define TERMINAL_GET_2 0x802c542a

/* By name, since processors differ in which they have. Left out on purpose: namespaces and mounts;
 * ptrace and its kin; keyrings and inotify, which would show the owner's doings; memfd and System V
 * memory, which no process is seen to hold; io_uring, bpf, perf and userfaultfd; and clone3, whose
 * flags a filter cannot see, so that the C library uses clone. */
static const char *const allowed[] = {
    /* Descriptors. */
    "read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek close "
    "close_range dup dup2 dup3 fcntl flock pipe pipe2 sendfile splice tee copy_file_range fsync "
    "fdatasync sync_file_range fadvise64 readahead fallocate ftruncate",
    /* Files. */
    "open openat openat2 creat stat lstat fstat newfstatat statx statfs fstatfs access faccessat "
    "faccessat2 readlink readlinkat getdents getdents64 getcwd chdir fchdir mkdir mkdirat rmdir "
    "unlink unlinkat rename renameat renameat2 link linkat symlink symlinkat mknod mknodat "
    "truncate chmod fchmod fchmodat chown lchown fchown fchownat umask utime utimes utimensat "
    "futimesat getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr",
    /* Memory. */
    "brk mmap munmap mremap mprotect madvise msync mincore mlock mlock2 munlock mlockall "
    "munlockall membarrier get_mempolicy set_mempolicy mbind",
    /* Processes and threads. */
    "fork vfork execve execveat exit exit_group wait4 waitid futex futex_waitv set_tid_address "
    "set_robust_list rseq arch_prctl prctl getpid getppid gettid getpgid getpgrp setpgid getsid "
    "setsid getuid geteuid getresuid getgid getegid getresgid getgroups setuid setgid setreuid "
    "setregid setresuid setresgid capget getrlimit setrlimit prlimit64 getrusage pidfd_open",
    /* Scheduling. */
    "sched_yield sched_getaffinity sched_setaffinity sched_getparam sched_setparam "
    "sched_getscheduler sched_setscheduler sched_getattr sched_get_priority_max "
    "sched_get_priority_min sched_rr_get_interval getpriority setpriority getcpu",
    /* Signals, which reach only its own namespace. */
    "kill tkill tgkill pidfd_send_signal rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending "
    "rt_sigsuspend rt_sigtimedwait rt_sigqueueinfo rt_tgsigqueueinfo sigaltstack signalfd "
    "signalfd4 pause restart_syscall",
    /* Waiting, and time. */
    "poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait "
    "epoll_pwait2 eventfd eventfd2 nanosleep clock_nanosleep clock_gettime clock_getres "
    "gettimeofday time times alarm getitimer setitimer timer_create timer_settime timer_gettime "
    "timer_getoverrun timer_delete timerfd_create timerfd_settime timerfd_gettime",
    /* Sockets, among its own processes: the driver binds one. */
    "bind listen accept accept4 connect shutdown getsockname getpeername getsockopt setsockopt "
    "sendto recvfrom sendmsg recvmsg sendmmsg recvmmsg",
    "uname sysinfo getrandom",
};

static const struct permit permits[] = {
    {SCMP_SYS(clone), 0, NAMESPACE_FLAGS, 0},
    /* Some other families, such as a virtual machine's vsock, ignore network namespaces. */
    {SCMP_SYS(socket), 0, INT_BITS, AF_UNIX},
    {SCMP_SYS(socketpair), 0, INT_BITS, AF_UNIX},
    PERMITS_FOR_NVIDIA,
    {SCMP_SYS(ioctl), 1, INT_BITS, TCGETS},
    {SCMP_SYS(ioctl), 1, INT_BITS, TERMINAL_GET_2},
    {SCMP_SYS(ioctl), 1, INT_BITS, TIOCGWINSZ},
    {SCMP_SYS(ioctl), 1, INT_BITS, FIONREAD},
    {SCMP_SYS(ioctl), 1, INT_BITS, FIONBIO},
    {SCMP_SYS(ioctl), 1, INT_BITS, FIOCLEX},
    {SCMP_SYS(ioctl), 1, INT_BITS, FIONCLEX},
};

static int allow_names(scmp_filter_ctx filter, const char *list)
{
    char *names = string_copy(list), *rest = NULL;
    int result = 0;

    for (char *name = strtok_r(names, " ", &rest); name && result == 0;
         name = strtok_r(NULL, " ", &rest)) {
        const int call = seccomp_syscall_resolve_name(name);

        if (call >= 0)
            result = seccomp_rule_add(filter, SCMP_ACT_ALLOW, call, 0);
    }
    free(names);
    return result;
}

bool program_filter_calls(struct error *err)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    int result =
        filter ? seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS) : -ENOMEM;

    for (size_t i = 0; result == 0 && i < COUNT_OF(allowed); i++)
        result = allow_names(filter, allowed[i]);
    if (result == 0)
        result = permits_add(filter, permits, COUNT_OF(permits));
    if (result == 0)
        result = seccomp_load(filter);
    seccomp_release(filter);
    errno = -result;
    return result == 0 || error_errno(err, "cannot apply seccomp");
}
