#include "agent/runner/program_launch.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#include "agent/runner/program_filter.h"
#include "agent/runner/program_root.h"
#include "agent/runner/sandbox.h"

/* Raw, so that its bytes arrive as they were printed. */
static bool open_terminal(int ends[2])
{
    struct termios modes;

    ends[0] = open("/dev/pts/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (ends[0] < 0 || unlockpt(ends[0]) != 0)
        return false;
    ends[1] = open("/dev/pts/0", O_WRONLY | O_NOCTTY | O_CLOEXEC);
    if (ends[1] < 0 || tcgetattr(ends[1], &modes) != 0)
        return false;
    cfmakeraw(&modes);
    return tcsetattr(ends[1], TCSANOW, &modes) == 0;
}

static void set_environment(const struct init_setup *setup)
{
    const struct path libraries = path_printf(ROOT_APP ":" ROOT_APP "/lib%s%s",
                                              setup->gpu.exists ? ":" : "", setup->gpu.folder.text);

    clearenv();
    setenv("PATH", "/usr/bin:/bin", 1);
    setenv("HOME", "/tmp", 1);
    setenv("LD_LIBRARY_PATH", libraries.text, 1);
    setenv("CUDA_CACHE_DISABLE", "1", 1); /* it would only fill the scratch folder */
    for (const char *const *variable = setup->job->variables; *variable; variable++)
        putenv((char *)*variable);
    setenv("CUDA_VISIBLE_DEVICES", setup->gpu.exists ? setup->job->device_id : "", 1);
}

static void reset_signals(void)
{
    sigset_t none;

    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

/* When the machine runs out of memory, the kernel ends this before anything of the owner's. */
static void go_first(void)
{
    int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);

    if (fd >= 0)
        file_write_all(fd, "1000", 4);
    file_close(&fd);
}

/* Returns only if it fails, with the cause in errno. */
static void become_program(const struct init_setup *setup, int stdout_fd, int stderr_fd)
{
    const struct program_job *job = setup->job;
    const struct path executable = path_join(ROOT_APP, job->files[0].name);
    const char *argv[PROGRAM_MOST_WORDS + 2] = {executable.text};
    struct rlimit threads;

    for (int i = 0; job->arguments[i]; i++)
        argv[i + 1] = job->arguments[i];
    set_environment(setup);
    reset_signals();
    umask(022);
    setsid();
    /* Its files under /proc are its own only then. No code of the program's is running yet. */
    prctl(PR_SET_DUMPABLE, 1);
    go_first();
    if (job->is_guest)
        sandbox_give_way();
    /* The first process counts too. Its own limit stays higher, so it can call the driver. */
    getrlimit(RLIMIT_NPROC, &threads);
    threads.rlim_cur = threads.rlim_max = LESSER(threads.rlim_cur, (rlim_t)job->limits.threads + 1);
    if (setrlimit(RLIMIT_NPROC, &threads) == 0 &&
        dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO) >= 0 &&
        dup2(stdout_fd, STDOUT_FILENO) >= 0 && dup2(stderr_fd, STDERR_FILENO) >= 0)
        execv(executable.text, (char **)argv);
}

static bool explain(const char *name, int cause, struct error *err)
{
    if (cause == ENOEXEC)
        return error_set(err, ERR_UNIT, "%s is not an executable for this kind of processor", name);
    if (cause == ENOENT)
        return error_set(err, ERR_UNIT, "%s names a loader or an interpreter that is not here",
                         name);
    return error_set(err, cause == E2BIG || cause == ELIBBAD ? ERR_UNIT : ERR_SYSTEM,
                     "cannot start %s: %s", name, strerror(cause));
}

static bool fork_program(const struct init_setup *setup, pid_t *pid, int stdout_fd, int stderr_fd,
                         struct error *err)
{
    int report[2], cause = 0;

    if (pipe2(report, O_CLOEXEC) != 0 || (*pid = fork()) < 0)
        return error_errno(err, "cannot start a process for the program");
    if (*pid == 0) {
        become_program(setup, stdout_fd, stderr_fd);
        cause = errno;
        file_write_all(report[1], &cause, sizeof cause);
        _exit(1);
    }
    close(report[1]);
    const bool has_failed = read(report[0], &cause, sizeof cause) > 0;
    close(report[0]);
    return !has_failed || explain(setup->job->files[0].name, cause, err);
}

bool launch_program(const struct init_setup *setup, pid_t *pid, int *stdout_fd, int *stderr_fd,
                    struct error *err)
{
    int out[2], errors[2];

    if (!(setup->job->has_terminal ? open_terminal(out) : pipe2(out, O_CLOEXEC) == 0) ||
        pipe2(errors, O_CLOEXEC) != 0)
        return error_errno(err, "cannot make the program's stdout and stderr");
    const bool ok = program_filter_calls(err) && (setup->job->file_count == 0 ||
                                                  fork_program(setup, pid, out[1], errors[1], err));
    close(out[1]);
    close(errors[1]);
    *stdout_fd = out[0];
    *stderr_fd = errors[0];
    return ok;
}
