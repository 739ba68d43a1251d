/* One unit, as the parts of the scheduler handle it. Every change to its place in the queue or to
 * the state of its tasks goes through here, so that the board's counts follow. */
#pragma once

#include "server/schedule/schedule.h"

/* Start from {schedule}, and end with docket_free. It may hold one unit after another. */
struct docket {
    struct schedule *schedule;
    struct batch *batch;
    struct lane *lane;
    struct unit_row unit;
    struct live_tasks live; /* only as of docket_read_tasks */
};

bool docket_open(struct docket *docket, int64_t unit_id, struct error *err);
bool docket_read_tasks(struct docket *docket, struct error *err);
void docket_free(struct docket *docket);
/* Whether the unit can still use a task. */
bool docket_is_undecided(const struct docket *docket);

/* Gives the unit a new place: behind the other begun units if it wants tasks, so that the devices
 * that passed it over look at it again. */
bool docket_queue(struct docket *docket, int wanted, struct error *err);
/* For a unit that wants no task: nobody looks for its stragglers any more. */
bool docket_set_aside(struct docket *docket, struct error *err);
/* Puts it at POSITION_SEALED, or parks it. */
bool docket_shelve(struct docket *docket, int64_t position, struct error *err);
bool docket_mark(struct docket *docket, unsigned marks, struct error *err);
/* Does nothing if it has none. */
bool docket_end_summons(struct docket *docket, struct error *err);
bool docket_close(struct docket *docket, enum unit_state state, int64_t seq, struct error *err);

/* Whether this task alone may settle the unit. */
bool docket_trusts_alone(const struct docket *docket, const struct task_row *task);
/* Records a new task, which the unit then wants no longer. While there is plenty else to do, a
 * unit's first task seals it: so that report is in before anyone knows who will check it. */
bool docket_lease(struct docket *docket, const struct task_row *task, const struct device *device,
                  struct error *err);
bool docket_report(struct docket *docket, const struct task_row *task, const struct text *outputs,
                   int64_t run_ms, struct error *err);
/* Any other change of a task's state. `message` may be NULL. */
bool docket_move_task(struct docket *docket, const struct task_row *task, enum task_state state,
                      const char *message, struct error *err);
/* Also has its host woken. */
bool docket_cancel_task(struct docket *docket, const struct task_row *task, struct error *err);

/* settle.c: see schedule_settle. */
bool docket_settle(struct docket *docket, struct error *err);
/* The same, for one that has waited for there to be a witness. */
bool docket_revisit(struct docket *docket, struct error *err);
/* Ends a task that has no outputs, and settles its unit. */
bool docket_end_task(struct docket *docket, const struct task_row *task, enum task_state state,
                     const char *message, struct error *err);
