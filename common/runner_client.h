/* Driving a lull-runner from outside, for the agent and for `lull test`. Nothing that the runner
 * says is trusted. An error with ERR_UNIT is the unit's fault; any other is the host's. */
#pragma once

#include "common/channel.h"
#include "common/manifest.h"
#include "common/process.h"

#define RUNNER_LAST_WORDS_BYTES 400

struct runner_options {
    struct device device;
    int cpu_threads;
    bool accepts_weak_confinement;
    bool echoes_output; /* what kernels print goes to our stderr */
};

struct runner {
    pid_t pid; /* 0 while none runs */
    int channel, output_fd;
    struct runner_options options;
    char last_words[RUNNER_LAST_WORDS_BYTES];
    struct packet packet;
};

/* Where the files of a bundle or a unit are on this machine. */
struct file_locator {
    struct path (*locate)(const void *context, const char *name, const struct file_ref *ref);
    const void *context;
};

enum runner_event_kind {
    RUNNER_WOKEN, /* by `wake_fd` */
    RUNNER_PROGRESS,
    RUNNER_DATA,
    RUNNER_DONE,
};

struct runner_event {
    enum runner_event_kind kind;
    double fraction;            /* progress */
    const unsigned char *bytes; /* data: valid until the next call */
    size_t size;
    int64_t run_ms; /* done */
};

/* Asks a fresh process, so that a stuck driver cannot hang the caller. Fails, saying why, unless
 * there is at least one GPU. */
bool runner_list_gpus(struct device gpus[HOST_MAX_DEVICES], int *count, struct error *err);

/* Starts a runner, waits until it is confined, and only then hands it the bundle. Each file is
 * hashed here first; a missing one gives ERR_NOT_FOUND, and a changed one ERR_UNTRUSTED. */
bool runner_start(struct runner *runner, const struct runner_options *options,
                  const struct manifest *manifest, const struct file_locator *files,
                  struct error *err);
/* Queues a unit, hashing its inputs likewise. Units run in the order queued. */
bool runner_queue(struct runner *runner, const struct app *app, const struct unit *unit,
                  const struct file_locator *inputs, struct error *err);
/* Waits for news of the oldest queued unit, or for `wake_fd` (-1 for none) to be readable. False
 * means that this unit failed; runner->pid is then 0 if the runner went with it. */
bool runner_next(struct runner *runner, int wake_fd, struct runner_event *event, struct error *err);
/* Kills the runner, if there is one. That frees the GPU even in the middle of a launch. */
void runner_stop(struct runner *runner);
