/* Having a lull-runner run units, for the agent and for `lull test`. The order is runner_start,
 * RUNNER_CONFINED, runner_load, RUNNER_LOADED, and then any number of jobs. A job is one unit. */
#pragma once

#include "common/checkpoint.h"
#include "common/probe.h"
#include "common/runner_process.h"

struct runner_options {
    struct device device;
    int cpu_threads;
    int lanes, width; /* how many jobs may run at once: ever, and at first. 0 means 1 */
    bool accepts_weak_confinement;
    bool tests_itself; /* before it says that it is confined */
    bool is_guest;     /* on the CPU, it runs at idle priority */
};

/* Where the files of a bundle or a unit are on this machine. */
struct file_locator {
    struct path (*locate)(const void *context, const char *name, const struct file_ref *ref);
    const void *context;
};

struct runner_job {
    int64_t id; /* above 0 */
    const struct app *app;
    const struct unit *unit;
    struct store store; /* it goes on from the checkpoint there, and saves more */
};

enum runner_event_kind {
    RUNNER_QUIET, /* woken, or out of time */
    RUNNER_CONFINED,
    RUNNER_LOADED,
    RUNNER_PULSE,
    RUNNER_OUTPUTS, /* that job's follow as RUNNER_DATA, and then RUNNER_DONE */
    RUNNER_DATA,
    RUNNER_DONE,
    RUNNER_FAILED, /* that job alone */
    RUNNER_HALTED, /* after SIGTERM: nothing runs any more, and it is saving */
    RUNNER_LEFT,   /* it has saved, and gone */
};

struct job_pulse {
    int64_t job; /* 0 for the bundle's setup */
    double fraction;
    int64_t launch_ms; /* the longest wait for the device since the last pulse */
    int64_t quiet_ms;  /* since it last got anywhere */
};

struct runner_event {
    enum runner_event_kind kind;
    int64_t job;                /* outputs, failed */
    int64_t variable_bytes;     /* loaded */
    int64_t run_ms;             /* done */
    const unsigned char *bytes; /* data: valid until the next call */
    size_t size;
    struct job_pulse pulses[RUNNER_MAX_LANES]; /* pulse: the jobs that are running, */
    int pulse_count, width, room;              /* how many may, and how many would fit the GPU */
};

/* Asks a fresh process, so that a stuck driver cannot hang the caller. Fails, saying why, unless
 * there is at least one GPU. */
bool runner_list_gpus(int wake_fd, struct device gpus[HOST_MAX_DEVICES], int *count,
                      struct error *err);

bool runner_start(struct runner *runner, const struct runner_options *options, struct error *err);
/* Each file is hashed here first; a missing one gives ERR_NOT_FOUND, a changed one ERR_UNTRUSTED.
 */
bool runner_load(struct runner *runner, const struct manifest *manifest, enum device_kind kind,
                 const struct file_locator *files, struct error *err);
/* Whether the next two would return without waiting for the runner to read. */
bool runner_is_listening(const struct runner *runner);
/* Hashes the inputs likewise. Jobs begin in the order queued. */
bool runner_queue(struct runner *runner, const struct runner_job *job,
                  const struct file_locator *inputs, struct error *err);
/* The same, with orders unless they are NULL. */
bool runner_queue_probed(struct runner *runner, const struct runner_job *job,
                         const struct probe_orders *probe, const struct file_locator *inputs,
                         struct error *err);
/* The runner then rests between slices, so as to work for that share of the time. */
void runner_pace(struct runner *runner, int percent);
/* Waits as runner_await does. RUNNER_FAILED puts its reason in `err`. After false, the runner has
 * gone, with all its jobs. */
bool runner_next(struct runner *runner, int wake_fd, int64_t until_ms, struct runner_event *event,
                 struct error *err);
