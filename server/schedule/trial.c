#include "server/schedule/trial.h"

/* Only begun units are served during a trial. */
static bool put_on_trial(struct docket *docket, struct error *err)
{
    docket->batch->row.trial_units++;
    board_alter(&docket->schedule->board, docket->batch);
    return docket_queue(docket, docket->unit.wanted, err);
}

static bool try_next_of_lane(struct docket *docket, struct lane *lane, struct error *err)
{
    docket->lane = lane;
    return db_unit_queued_after(docket->schedule->db, lane->row.id, POSITION_FRESH, &docket->unit,
                                err) &&
           (!docket->unit.id || put_on_trial(docket, err));
}

bool trial_begin(struct schedule *schedule, struct batch *batch, struct error *err)
{
    const int64_t unit_count = batch->row.unit_count;
    struct docket docket = {schedule, .batch = batch};
    bool ok = true;

    batch->row.trial_units = 0;
    if (unit_count <= TRIAL_UNITS)
        return true;
    for (int i = 0; ok && i < TRIAL_UNITS; i++)
        ok = docket_open(&docket,
                         UNIT_ID(batch->row.id, 1 + (unit_count - 1) * i / (TRIAL_UNITS - 1)),
                         err) &&
             put_on_trial(&docket, err);
    /* Each size of unit is tried, or a fleet that can run only some sizes might get none. */
    for (struct lane *lane = batch->lanes; ok && lane < batch->lanes + batch->lane_count; lane++)
        ok = lane->row.begun_wanted > 0 || try_next_of_lane(&docket, lane, err);
    docket_free(&docket);
    return ok;
}

bool trial_widen(struct schedule *schedule, struct batch *batch, int *budget, struct error *err)
{
    struct docket docket = {schedule, .batch = batch};
    bool ok = true;

    if (!batch->row.trial_units ||
        schedule->now_clock - GREATER(batch->row.trial_clock, batch->widened_clock) <
            schedule->policy.straggler_ms)
        return true;
    batch->widened_clock = schedule->now_clock;
    for (struct lane *lane = batch->lanes; lane < batch->lanes + batch->lane_count; lane++) {
        const int64_t count =
            lane->row.begun_wanted ? 0 : LESSER(lane->row.fresh_count, TRIAL_UNITS);

        for (int i = 0; ok && i < count; i++, --*budget)
            ok = try_next_of_lane(&docket, lane, err);
    }
    docket_free(&docket);
    return ok;
}

void trial_note_lease(struct schedule *schedule, struct batch *batch)
{
    if (!batch->row.trial_units || batch->row.trial_clock)
        return;
    batch->row.trial_clock = GREATER(schedule->now_clock, 1);
    board_alter(&schedule->board, batch);
}

void trial_note_error(struct schedule *schedule, struct batch *batch)
{
    if (!batch->row.trial_units)
        return;
    batch->row.trial_errors++;
    board_alter(&schedule->board, batch);
}

void trial_pass(struct schedule *schedule, struct batch *batch)
{
    if (!batch->row.trial_units)
        return;
    batch->row.trial_units = 0;
    if (batch->row.state == BATCH_HELD && batch->row.hold == HOLD_TRIAL)
        batch->row.state = BATCH_RUNNING;
    board_advertise(&schedule->board, batch);
}

void trial_review(struct schedule *schedule, struct batch *batch)
{
    struct batch_row *row = &batch->row;
    const bool is_overdue =
        row->trial_clock && schedule->now_clock - row->trial_clock >= TRIAL_PATIENCE_MS;

    if (!row->trial_units || row->state != BATCH_RUNNING)
        return;
    if (row->failed_count >= row->trial_units || (is_overdue && row->failed_count > 0)) {
        row->state = BATCH_HELD;
        row->hold = HOLD_TRIAL;
        board_alter(&schedule->board, batch);
    } else if (is_overdue && !row->trial_errors) {
        trial_pass(schedule, batch);
    }
}
