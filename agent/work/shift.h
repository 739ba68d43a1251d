/* A station's thread, with the runner that it has. Only that thread uses these, with the lock;
 * those that wait or work let go of it meanwhile. */
#pragma once

#include "agent/work/task.h"
#include "common/collector.h"

/* Every lane has its next job waiting, so the device does not wait for the agent between two. */
#define SHIFT_MOST_QUEUED (2 * RUNNER_MAX_LANES)

enum phase {
    PHASE_STARTING,
    PHASE_LOADING,
    PHASE_SERVING,
};

struct shift {
    struct station *station;
    struct runner runner;
    struct runner_options options;
    enum phase phase;
    char project_id[NAME_BYTES]; /* whose bundle the runner has, */
    struct hash bundle_id;       /* and which */
    struct hash program_id;      /* the latest program that it ran */
    int64_t variable_bytes;
    int width, percent;

    struct task *queue[SHIFT_MOST_QUEUED]; /* in the order sent; until it serves, one unsent */
    int queued;
    struct task *collecting;
    struct collector collector;

    int64_t heard_ms, busy_ms, charged_ms;
    int64_t slept_ms;       /* how long the machine had slept in all, when the runner started */
    struct backoff backoff; /* before the next runner */
    bool cannot_write;      /* outputs, so that progress alone does not clear that */
};

/* choice.c */
/* The task that should run next, or NULL. It hands back those that cannot run here. */
struct task *choice_next(struct shift *shift);
/* The runner that the task, which may be NULL, should have. */
struct runner_options choice_options(const struct shift *shift, const struct task *task);
bool choice_fits_runner(const struct shift *shift, const struct task *task);
/* Whether the runner should be replaced now, with its tasks going on from checkpoints. */
bool choice_outgrew_runner(const struct shift *shift, const struct task *next);
/* How many units the device would run at once, if it had them. */
int choice_lanes_wanted(const struct station *station);

/* queue.c */
void queue_add(struct shift *shift, struct task *task);
/* Sends the last task in the queue to the runner. */
void queue_send_last(struct shift *shift);
/* Takes a task off the queue, with a note of its latest checkpoint. It is still taken. */
void queue_remove(struct shift *shift, struct task *task);
/* The runner has found that the task's checkpoint does not fit. */
void queue_note_fresh_start(struct shift *shift, struct task *task);
/* For a task whose bundle or inputs could not be sent. That may end the runner. */
void queue_reject(struct shift *shift, struct task *task, const struct error *failure);
/* Returns false, with the runner stopped, if that broke the protocol. */
bool queue_take_output(struct shift *shift, const struct runner_event *event, struct error *err);
struct task *queue_find(const struct shift *shift, int64_t job);

/* ending.c. The first two leave the shift with no runner and no tasks. */
/* Nobody is at fault, and the tasks go on later from their checkpoints. */
void ending_part(struct shift *shift);
void ending_after_mishap(struct shift *shift, enum mishap_kind kind, const struct error *failure);
/* Whether the machine has slept since the runner started. */
bool ending_has_slept(const struct shift *shift);
/* Tells the other threads that the device has no runner now. */
void ending_note_exit(struct shift *shift);

/* hosting.c. Runs a program, while the shift has no runner, and passes its task on. */
void hosting_work(struct shift *shift, struct task *task);
