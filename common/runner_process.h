/* A lull-runner as a process: starting it, hearing its packets, and ending it. Nothing that it says
 * is trusted. An error with ERR_UNIT is the unit's fault; any other is the host's. */
#pragma once

#include "common/channel.h"
#include "common/process.h"

#define RUNNER_LAST_WORDS_BYTES 400
/* A driver that is loading, or waking several cards, can take many seconds. */
#define RUNNER_START_MS 60000

/* Start from {0}. One thread uses it, and any other may call runner_signal. */
struct runner {
    pid_t pid; /* 0 while none runs */
    int channel, output_fd;
    bool echoes_output; /* what kernels print goes to our stderr */
    bool holds_app;     /* a CPU variant runs inside it, so a crash is the app's doing */
    char last_words[RUNNER_LAST_WORDS_BYTES];
    struct packet packet;
};

/* argv[0] is left for the program's path. */
bool runner_spawn(struct runner *runner, const char **argv, struct error *err);
/* Whether a packet has come, as opposed to `wake_fd` (-1 for none) or the time (INT64_MAX). */
bool runner_await(struct runner *runner, int wake_fd, int64_t until_ms);
/* Reads it into runner->packet. After a failure the runner has gone. */
bool runner_receive(struct runner *runner, struct error *err);
/* Checks that the packet is that greeting, from our own version, and stops the runner if not. */
bool runner_check_greeting(struct runner *runner, enum packet_kind kind, struct error *err);
/* Awaits, receives and checks one. Being woken gives ERR_GONE. */
bool runner_await_greeting(struct runner *runner, enum packet_kind kind, int wake_fd,
                           struct error *err);
/* Stops the runner, and returns false. */
bool runner_broke_protocol(struct runner *runner, struct error *err);
void runner_signal(struct runner *runner, int signal);
/* Kills the runner, if there is one. That frees the GPU even in the middle of a launch. */
void runner_stop(struct runner *runner);
