/* Every change to batches, units and tasks. These run inside the caller's transaction, on the one
 * thread that writes. They read no clock and touch no socket or file, so a test can drive them in
 * simulated time. */
#pragma once

#include "db/batches.h"
#include "server/schedule/catalog.h"
#include "server/validate/quorum.h"

struct policy {
    enum independence independence;
    int64_t lease_ms;    /* from a host's latest sync */
    int64_t deadline_ms; /* from a task's lease, however often that is renewed */
};

/* What others should hear of, once the transaction has been committed. */
struct news {
    bool has_work, has_comparisons;
    int64_t *cancelled_hosts;
    int cancelled_count;
};

/* What a device has shown of a lane. It only saves work, so it may be forgotten at any time. */
struct memo {
    int64_t device_id, lane_id;
    int64_t passed_position; /* the begun units up to here are not for this device */
    int64_t revisit_clock;   /* when one of those stops resting, or 0 */
    int64_t run_ms;          /* what a task takes it, or 0 */
    char network[NETWORK_BYTES];
};

struct schedule {
    struct db *db;
    struct catalog *catalog;
    struct policy policy;
    int64_t now_clock, wall_ms; /* the caller keeps these current */
    int64_t last_stamp;
    struct memo *memos;
    struct news news; /* the caller takes this after each change */
};

/* The caller sets `db`, `catalog`, `policy` and `wall_ms` first. */
bool schedule_start(struct schedule *schedule, struct error *err);
void schedule_free(struct schedule *schedule);
/* Call last in each transaction. */
bool schedule_save(struct schedule *schedule, struct error *err);
/* Call whenever a change has been undone. */
void schedule_forget(struct schedule *schedule);
/* A number that rises, and that no other task, queue position or event has ever had. */
int64_t schedule_stamp(struct schedule *schedule);
struct memo *schedule_memo(struct schedule *schedule, int64_t device_id, int64_t lane_id);

/* Fills `reply`, apart from its generation. The caller frees it whatever happens. `is_hungry`
 * says that a device asked for work and got none. */
bool schedule_sync(struct schedule *schedule, int64_t host_id, const char *network,
                   const struct sync_request *request, struct sync_reply *reply, bool *is_hungry,
                   struct error *err);
/* Expires the leases of some of the hosts that have fallen silent. */
bool schedule_expire(struct schedule *schedule, struct error *err);

/* Decides an open unit anew from its tasks: it becomes valid, fails, or is queued for more. */
bool schedule_settle(struct schedule *schedule, int64_t unit_id, struct error *err);
/* Ends a task that has no outputs, and settles its unit. */
bool schedule_end_task(struct schedule *schedule, const struct task_row *task,
                       enum task_state state, const char *message, struct error *err);
/* Keeps the latest trouble with a batch, for its status. */
bool schedule_note_problem(struct schedule *schedule, int64_t unit_id, const char *what,
                           const char *detail, struct error *err);
