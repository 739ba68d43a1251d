#include "server/schedule/control.h"

#include "db/summons.h"
#include "server/schedule/discord.h"
#include "server/schedule/distrust.h"
#include "server/schedule/jobs.h"
#include "server/schedule/trial.h"

static bool refuse(const struct batch *batch, const char *action, struct error *err)
{
    return error_set(err, ERR_CONFLICT, "%s is %s, so it cannot be %s", batch->row.name,
                     batch_state_names[batch->row.state], action);
}

static bool pause_batch(struct schedule *schedule, struct batch *batch, struct error *err)
{
    if (!batch_is_unfinished(&batch->row))
        return refuse(batch, "paused", err);
    batch->row.state = BATCH_PAUSED;
    board_alter(&schedule->board, batch);
    return true;
}

static bool resume_batch(struct schedule *schedule, struct batch *batch, struct error *err)
{
    if (!batch_is_unfinished(&batch->row))
        return refuse(batch, "resumed", err);
    if (!distrust_check(&batch->row, err))
        return false;
    if (batch->row.state == BATCH_HELD && batch->row.hold == HOLD_DISCORD)
        batch->row.discord = DISCORD_IGNORED;
    if (batch->row.state == BATCH_HELD)
        trial_pass(schedule, batch);
    if (batch->row.state != BATCH_RUNNING) {
        batch->row.state = BATCH_RUNNING;
        batch->row.trial_clock = batch->row.leased_count ? batch->row.trial_clock : 0;
        board_advertise(&schedule->board, batch);
        trial_review(schedule, batch);
    }
    return db_summons_hasten(schedule->db, 0, err);
}

static bool cancel_batch(struct schedule *schedule, struct batch *batch, struct error *err)
{
    if (!batch_is_unfinished(&batch->row))
        return batch->row.state == BATCH_CANCELLED || refuse(batch, "cancelled", err);
    batch->row.state = BATCH_CANCELLED;
    batch->row.done_ms = schedule->wall_ms;
    batch->row.trial_units = 0;
    board_alter(&schedule->board, batch);
    return jobs_start(schedule, (struct job_row){.batch_id = batch->row.id, .kind = JOB_CANCEL},
                      err);
}

static bool retry_batch(struct schedule *schedule, struct batch *batch, struct error *err)
{
    struct batch_row *row = &batch->row;
    const struct job_row job = {
        .batch_id = row->id, .kind = JOB_RETRY, .done = row->retried_seq, .last = row->last_seq};

    if (row->state == BATCH_CANCELLED)
        return refuse(batch, "retried", err);
    if (!row->failed_count)
        return true;
    if (!distrust_check(row, err) ||
        (row->state == BATCH_DONE && !control_check_room(schedule, err)))
        return false;
    row->discord = LESSER(row->discord, 0);
    row->state = row->state == BATCH_PAUSED ? BATCH_PAUSED : BATCH_RUNNING;
    row->retried_seq = row->last_seq;
    row->failed_count = row->done_ms = row->trial_clock = row->trial_errors = 0;
    row->last_problem[0] = '\0';
    board_advertise(&schedule->board, batch);
    return jobs_start(schedule, job, err);
}

bool control_abandon(struct schedule *schedule, struct batch *batch, struct error *err)
{
    batch->row.state = BATCH_ABANDONED;
    batch->row.opened_ms = 0;
    board_alter(&schedule->board, batch);
    return jobs_start(schedule, (struct job_row){.batch_id = batch->row.id, .kind = JOB_CLEAR},
                      err);
}

static bool delete_batch(struct schedule *schedule, struct batch *batch, struct error *err)
{
    if (batch_is_unfinished(&batch->row))
        return error_set(err, ERR_CONFLICT, "%s is %s: cancel it first", batch->row.name,
                         batch_state_names[batch->row.state]);
    return control_abandon(schedule, batch, err);
}

bool control_check_room(struct schedule *schedule, struct error *err)
{
    int count = 0;

    if (!board_load(&schedule->board, err))
        return false;
    for (int i = 0; i < schedule->board.count; i++)
        count += batch_is_unfinished(&schedule->board.batches[i]->row);
    return count < BOARD_MAX_BATCHES ||
           error_set(err, ERR_CONFLICT,
                     "%d batches are unfinished, which is the limit: cancel some, or put more "
                     "units in each",
                     BOARD_MAX_BATCHES);
}

bool control_apply(struct schedule *schedule, struct control *control, struct error *err)
{
    struct batch *batch;

    if (!db_batch_named(schedule->db, control->batch_name, &control->before, err) ||
        !board_find(&schedule->board, control->before.id, &batch, err))
        return false;
    switch (control->action) {
    case CONTROL_PAUSE:
        return pause_batch(schedule, batch, err);
    case CONTROL_RESUME:
        return resume_batch(schedule, batch, err);
    case CONTROL_CANCEL:
        return cancel_batch(schedule, batch, err);
    case CONTROL_RETRY:
        return retry_batch(schedule, batch, err);
    case CONTROL_DELETE:
        return delete_batch(schedule, batch, err);
    default:
        batch->row.priority = control->priority;
        board_alter(&schedule->board, batch);
        return true;
    }
}
