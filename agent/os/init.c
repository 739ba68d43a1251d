#include "agent/os/init.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

/* Returns the child's exit status, as a shell would show it. */
static int attend(pid_t child, const sigset_t *signals)
{
    for (int taken, status;;) {
        sigwait(signals, &taken);
        if (taken != SIGCHLD)
            kill(child, taken);
        for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;)
            if (ended == child)
                return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    }
}

bool init_step_aside(struct error *err)
{
    static const int taken[] = {SIGCHLD, SIGTERM, SIGINT, SIGHUP};
    sigset_t signals, before;

    if (getpid() != 1)
        return true;
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(taken); i++)
        sigaddset(&signals, taken[i]);
    sigprocmask(SIG_BLOCK, &signals, &before);
    const pid_t child = fork();
    if (child > 0)
        _exit(attend(child, &signals));
    const bool ok = child == 0 || error_errno(err, "cannot start a process");
    sigprocmask(SIG_SETMASK, &before, NULL);
    return ok;
}
