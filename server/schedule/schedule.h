/* Every change to batches, units and tasks. These run inside the caller's transaction, on the one
 * thread that writes. They read no clock and touch no socket or file, so a test can drive them in
 * simulated time. */
#pragma once

#include "db/bars.h"
#include "db/volunteers.h"
#include "server/schedule/board.h"
#include "server/schedule/memos.h"
#include "server/schedule/roster.h"
#include "server/schedule/standing.h"

/* See schedule_start. */
#define STAMPS_PER_MS 1024

struct policy {
    enum independence independence;
    int64_t lease_ms;     /* from a host's latest sync */
    int64_t deadline_ms;  /* from a task's lease, however often that is renewed */
    int64_t straggler_ms; /* no task is duplicated before it is this old */
};

/* What a change has shown of a device, until that is written to its record. */
struct tally {
    int64_t device_id;
    struct conduct conduct;
};

/* What a change has added to the totals, until ledger_save. */
struct ledger {
    int64_t valid_count, credit;
    struct contribution *contributions;
    int contribution_count;
};

struct schedule {
    struct db *db;
    struct catalog *catalog;
    struct policy policy;
    int64_t now_clock, wall_ms; /* the caller keeps these current */
    int64_t last_stamp;
    struct board board;
    struct memos *memos;
    struct tally *tallies;
    int tally_count;
    struct ledger ledger;
    struct roster *roster;
    struct dice dice;
    struct bar_row *bars; /* see bars_load */
    int bar_count;
    bool has_bars_loaded;
    int64_t last_job_id, last_recall_id;
    struct news news; /* the caller takes this after each change */
};

/* The caller sets `db`, `catalog`, `policy` and `wall_ms` first. The dice are seeded here, by the
 * system. */
bool schedule_start(struct schedule *schedule, struct error *err);
void schedule_free(struct schedule *schedule);
/* Call last in each change. */
bool schedule_end_change(struct schedule *schedule, struct error *err);
/* Call last in each transaction. */
bool schedule_save(struct schedule *schedule, struct error *err);
/* Call when a change has been undone. That costs little if it had altered nothing here. */
void schedule_undo_change(struct schedule *schedule);
/* Call when a transaction has been undone. */
void schedule_forget(struct schedule *schedule);
/* A number that rises, and that no other task, queue position or event has ever had. */
int64_t schedule_stamp(struct schedule *schedule);

/* Fills `reply`, apart from its generation. The caller frees it whatever happens. `hungry` gets a
 * bit for each of the request's devices that had room for work and found none. */
bool schedule_sync(struct schedule *schedule, int64_t host_id, const char *network,
                   const struct sync_request *request, struct sync_reply *reply, uint32_t *hungry,
                   struct error *err);
/* Does a bounded part of what comes due with time: expiries, the ends of trials, duplicates for
 * stragglers, summonses, recalls, old submissions and runs, jobs and the history. `has_more` says
 * to call it again at once. */
bool schedule_tidy(struct schedule *schedule, bool *has_more, struct error *err);

/* Decides an open unit anew from its tasks: it becomes valid, fails, or is queued for more. */
bool schedule_settle(struct schedule *schedule, int64_t unit_id, struct error *err);
#define PROBLEM_ERROR "failed on a host"
/* Keeps the latest trouble with a batch, for its status, as "unit 7 WHAT: DETAIL". */
bool schedule_note_problem(struct schedule *schedule, int64_t unit_id, const char *what,
                           const char *detail, struct error *err);
