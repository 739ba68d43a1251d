/* What the runner's threads share. The first thread hears the agent and queues its jobs. Each lane
 * is a thread with a stream of its own, which takes jobs in order and runs one at a time. */
#pragma once

#include <stdatomic.h>

#include "agent/runner/job.h"
#include "agent/runner/rest.h"
#include "agent/runner/tables.h"
#include "agent/runner/width.h"

/* What the first thread sees of a lane. */
struct lane_view {
    bool is_busy;
    bool is_launching; /* as opposed to preparing, resting, saving or sending */
    int64_t job;
    double fraction;
    int64_t moved_ns;          /* when it last got anywhere */
    int64_t longest_launch_ms; /* since the last pulse */
};

struct crew {
    const struct backend *backend;
    struct backend_options options;
    struct pool pool;
    struct packet *bundle; /* the LOAD packet */
    struct tables tables;  /* the first lane's */
    int64_t most_slept_ms; /* past this, the device's memory is not to be believed */
    atomic_bool is_loaded, is_leaving;
    pthread_mutex_t sending; /* held for all of one job's outputs */

    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t has_work, stops_resting;
    struct job *first, *last;
    int waiting_count, busy_count, lane_count;
    struct lane_view views[RUNNER_MAX_LANES];
    struct width width;
    struct width_sample sample;
    struct rest rest;
};

void crew_open(struct crew *crew, const struct backend *backend,
               const struct backend_options *options, int width);
/* Takes over `json`. What kernels have printed goes first. */
bool crew_send(enum packet_kind kind, json_t *json, struct error *err);
/* Tells the agent why the runner cannot go on, and ends the process. */
_Noreturn void crew_give_up(const struct error *failure);

/* Each of these takes the lock. */
void crew_add(struct crew *crew, struct job *job);
/* Waits for a job, and a place to run it. Once the runner is leaving, that is for ever. */
struct job *crew_take(struct crew *crew, struct lane_view *view);
/* Frees the job, if there is one. */
void crew_finish(struct crew *crew, struct lane_view *view, struct job *job);
/* Rests, if that is due. Then the lane may launch, unless the runner is leaving. */
bool crew_begin_launching(struct crew *crew, struct lane_view *view);
void crew_end_launching(struct crew *crew, struct lane_view *view);
/* Returns whether the lane should now pause, to rest or to leave. */
bool crew_note_slice(struct crew *crew, struct lane_view *view, int launches, double threads,
                     double fraction);
