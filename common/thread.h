/* Threads and stop signals, for the two services. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "common/error.h"

/* Aborts if the system has no thread to give, as when it has no memory. */
pthread_t thread_start(void *(*run)(void *context), void *context);
/* For one of many that callers cause: it has a small stack, and the lack of one is not fatal. */
bool thread_start_detached(void *(*run)(void *context), void *context, struct error *err);

/* Call before any thread starts. From then on SIGINT, SIGTERM and SIGHUP wait to be taken. */
void thread_hold_stop_signals(void);
/* The same for SIGTSTP, which a terminal sends for Ctrl-Z. */
void thread_hold_suspend_signal(void);
/* Returns false if what came was a SIGTSTP that is held. */
bool thread_await_stop_signal(void);

enum thread_signal {
    SIGNAL_NONE,
    SIGNAL_STOP,
    SIGNAL_RELOAD,
};

/* In place of thread_hold_stop_signals, where SIGHUP means to reload: under nohup too. */
void thread_hold_reload_signal(void);
enum thread_signal thread_await_signal(int timeout_ms);
