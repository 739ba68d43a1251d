/* A task's life in the agent. All of these need the lock. */
#pragma once

#include "agent/work/agent.h"

struct task *task_add(struct project *project, int64_t id);
struct task *task_add_lease(struct project *project, const struct lease *lease);
/* Whether the project's tasks leave room in memory for this one's values. */
bool task_has_room_for(const struct project *project, const struct lease *lease);
struct task *task_find(const struct project *project, int64_t id);
/* Waits for a task to fetch or to upload that `suits` (which may be NULL), and marks it taken.
 * Returns NULL once the project is stopping. */
struct task *task_await(struct courier *courier, enum task_stage stage,
                        bool (*suits)(const struct task *task));
/* Gives up a task that was taken, or frees it if it has been cancelled meanwhile. */
void task_pass_on(struct task *task, enum task_stage stage);
/* Whether a courier's try failed with 429 or 503. If so, its project's transfers all wait. */
bool task_heed_overload(struct task *task, const struct error *failure);
/* After a courier's failed try. One that moved much of a file counts as a first failure. */
void task_back_off(struct task *task);
/* For a task that is taken and done, from its packed outputs. This one needs no lock. */
bool task_make_report(const struct task *task, const struct text *packed, int64_t run_ms,
                      struct report *report, struct error *err);
/* Passes it on with a report of the failure: errored for ERR_UNIT, and otherwise returned. Then
 * the device also refuses that bundle for a while. */
void task_fail(struct task *task, const struct error *failure);
/* The same, unless the failure is of a cached file, which is fetched once more. */
void task_reject(struct task *task, const struct error *failure);
/* A task that a host no longer lists goes back to its server, so this also hands one back. */
void task_cancel(struct task *task);
/* Leaves its report and its checkpoint on disk. */
void task_free(struct task *task);

/* In memory and on disk. */
void task_drop_checkpoints(struct task *task);
void task_set_shelved(struct task *task, int64_t size_bytes, int64_t saved_ms);
/* For a task that has its bundle. */
bool task_is_exclusive(const struct task *task);
/* As "Project: unit 3 of batch". */
struct path task_title(const struct task *task);
