/* Threads and stop signals, for the two services. */
#pragma once

#include <pthread.h>

/* Aborts if the system has no thread to give, as when it has no memory. */
pthread_t thread_start(void *(*run)(void *context), void *context);

/* Call before any thread starts. From then on SIGINT, SIGTERM and SIGHUP wait to be taken. */
void thread_hold_stop_signals(void);
void thread_await_stop_signal(void);
