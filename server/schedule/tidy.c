/* What comes due with time. Each part is bounded, so that syncs get their turn in between. */
#include <stdlib.h>

#include "db/history.h"
#include "server/schedule/jobs.h"
#include "server/schedule/recall.h"
#include "server/schedule/runs.h"
#include "server/schedule/shelved.h"
#include "server/schedule/stragglers.h"
#include "server/schedule/submission.h"
#include "server/schedule/trial.h"
#include "server/schedule/witness.h"

#define EXPIRIES_AT_ONCE 256
#define UNITS_AT_ONCE 256

static bool expire_host(struct schedule *schedule, int64_t host_id, int *budget, struct error *err)
{
    struct docket docket = {.schedule = schedule};
    struct task_row *tasks;
    int count;
    bool ok = db_tasks_leased_to(schedule->db, host_id, &tasks, &count, err) &&
              db_host_go_offline(schedule->db, host_id, err);

    for (int i = 0; ok && i < count; i++)
        ok = docket_open(&docket, tasks[i].unit_id, err) &&
             docket_end_task(&docket, &tasks[i], TASK_EXPIRED, NULL, err);
    *budget -= 1 + count;
    docket_free(&docket);
    free(tasks);
    return ok;
}

static bool expire_silent_hosts(struct schedule *schedule, bool *has_more, struct error *err)
{
    int64_t host_id;

    for (int budget = EXPIRIES_AT_ONCE; budget > 0;) {
        if (!db_host_overdue(schedule->db, schedule->now_clock, &host_id, err))
            return false;
        if (!host_id)
            return true;
        if (!expire_host(schedule, host_id, &budget, err))
            return false;
    }
    return *has_more = true;
}

static bool review_batch(struct schedule *schedule, struct batch *batch, int *budget,
                         struct error *err)
{
    trial_review(schedule, batch);
    if (batch->row.state == BATCH_RUNNING && batch->row.leased_count &&
        !trial_widen(schedule, batch, budget, err))
        return false;
    for (int i = 0; i < batch->lane_count && batch->row.state == BATCH_RUNNING; i++) {
        struct lane *lane = &batch->lanes[i];

        if (lane_serves_fresh(batch, lane) || batch->row.is_run)
            continue;
        if (!shelved_release(schedule, batch, lane, budget, err) ||
            (batch->row.leased_count && !stragglers_find(schedule, batch, lane, budget, err)))
            return false;
    }
    return true;
}

static bool review_units(struct schedule *schedule, bool *has_more, struct error *err)
{
    const struct board *board = &schedule->board;
    int budget = UNITS_AT_ONCE;

    for (int i = 0; i < board->count && budget > 0; i++)
        if (!review_batch(schedule, board->batches[i], &budget, err))
            return false;
    const bool ok = witness_review(schedule, &budget, err);
    *has_more |= budget <= 0;
    return ok;
}

bool schedule_tidy(struct schedule *schedule, bool *has_more, struct error *err)
{
    *has_more = false;
    return board_load(&schedule->board, err) && expire_silent_hosts(schedule, has_more, err) &&
           review_units(schedule, has_more, err) && recall_work(schedule, has_more, err) &&
           submission_sweep(schedule, has_more, err) && runs_sweep(schedule, has_more, err) &&
           jobs_work(schedule, has_more, err) &&
           db_history_note(schedule->db, schedule->wall_ms, err);
}
