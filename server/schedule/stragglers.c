#include "server/schedule/stragglers.h"

#define LAST_UNITS 16
/* Beyond one for each task of the quorum: a duplicate may straggle too. */
#define SPARE_DUPLICATES 2

/* How old a task of the lane must be to be late. */
static int64_t late_age_ms(const struct batch_row *batch, const struct lane_row *lane,
                           int64_t least_ms)
{
    const int64_t open_count = batch->unit_count - batch->valid_count - batch->failed_count;
    const bool is_nearly_done = open_count <= GREATER(batch->unit_count / 10, LAST_UNITS);

    /* With no report yet, slow hosts cannot be told from long tasks. */
    if (!lane->turnaround_ms)
        return 60 * least_ms;
    /* Early on, only the quickest have reported, so the mean is too low. */
    return GREATER((is_nearly_done ? 3 : 10) * lane->turnaround_ms, least_ms);
}

/* Sets *is_young if the unit has a task that is not late yet, and has none that is. */
static bool review_unit(struct docket *docket, int64_t late_clock, bool *is_young,
                        struct error *err)
{
    if (!docket_read_tasks(docket, err))
        return false;
    const int room =
        docket->batch->row.quorum + SPARE_DUPLICATES - quorum_overdue_count(&docket->live);
    int marked = 0;

    for (int i = 0; i < docket->live.count && marked < room; i++) {
        const struct task_row *task = &docket->live.tasks[i].row;

        if (task->state != TASK_LEASED || task->is_late)
            continue;
        *is_young = !marked && task->leased_clock > late_clock;
        if (task->leased_clock > late_clock)
            break;
        if (!db_task_mark_late(docket->schedule->db, task->id, err))
            return false;
        marked++;
    }
    if (*is_young)
        return true;
    return (!marked || docket_settle(docket, err)) &&
           (docket->unit.position >= POSITION_ASIDE || docket_set_aside(docket, err));
}

bool stragglers_find(struct schedule *schedule, struct batch *batch, struct lane *lane, int *budget,
                     struct error *err)
{
    const int64_t least_ms = schedule->policy.straggler_ms;
    const int64_t late_clock = schedule->now_clock - late_age_ms(&batch->row, &lane->row, least_ms);
    struct docket docket = {schedule, batch, .lane = lane};
    bool ok = true, is_done = false;

    if (schedule->now_clock < lane->next_look_clock)
        return true;
    for (; ok && !is_done && *budget > 0; --*budget) {
        ok = db_unit_queued_before(schedule->db, lane->row.id, POSITION_ASIDE, &docket.unit, err);
        is_done = !docket.unit.id || docket.unit.position < POSITION_OUT;
        ok = ok && (is_done || review_unit(&docket, late_clock, &is_done, err));
    }
    if (is_done)
        lane->next_look_clock = schedule->now_clock + least_ms / 4;
    docket_free(&docket);
    return ok;
}
