#include "common/thread.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "common/log.h"

/* All of a stack counts against a limit on memory, and the usual one is 8 MiB. */
#define DETACHED_STACK_BYTES (1 * MIB)

pthread_t thread_start(void *(*run)(void *context), void *context)
{
    pthread_t thread;
    const int cause = pthread_create(&thread, NULL, run, context);

    if (cause) {
        log_line("cannot start a thread: %s", strerror(cause));
        abort();
    }
    return thread;
}

bool thread_start_detached(void *(*run)(void *context), void *context, struct error *err)
{
    pthread_attr_t attributes;
    pthread_t thread;

    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, DETACHED_STACK_BYTES);
    const int cause = pthread_create(&thread, &attributes, run, context);
    pthread_attr_destroy(&attributes);
    return !cause || error_set(err, ERR_BUSY, "cannot start a thread: %s", strerror(cause));
}

static bool holds_suspend;

static sigset_t stop_signals(void)
{
    struct sigaction hangup;
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    if (holds_suspend)
        sigaddset(&signals, SIGTSTP);
    /* Under nohup it is ignored, and holding it would undo that. */
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaddset(&signals, SIGHUP);
    return signals;
}

void thread_hold_stop_signals(void)
{
    const sigset_t signals = stop_signals();

    pthread_sigmask(SIG_BLOCK, &signals, NULL);
}

void thread_hold_suspend_signal(void)
{
    holds_suspend = true;
    thread_hold_stop_signals();
}

bool thread_await_stop_signal(void)
{
    const sigset_t signals = stop_signals();
    int taken;

    sigwait(&signals, &taken);
    return taken != SIGTSTP;
}

void thread_hold_reload_signal(void)
{
    signal(SIGHUP, SIG_DFL);
    thread_hold_stop_signals();
}

enum thread_signal thread_await_signal(int timeout_ms)
{
    const struct timespec timeout = {timeout_ms / 1000, timeout_ms % 1000 * 1000000L};
    const sigset_t signals = stop_signals();
    const int taken = sigtimedwait(&signals, NULL, &timeout);

    return taken < 0 ? SIGNAL_NONE : taken == SIGHUP ? SIGNAL_RELOAD : SIGNAL_STOP;
}
