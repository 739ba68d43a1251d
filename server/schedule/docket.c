#include "server/schedule/docket.h"

#include "db/summons.h"
#include "server/schedule/records.h"
#include "server/schedule/turns.h"

/* With fewer fresh units than this, a batch ends sooner if a unit's tasks run side by side. */
#define PLENTY_OF_UNITS 256

bool docket_open(struct docket *docket, int64_t unit_id, struct error *err)
{
    return db_unit_get(docket->schedule->db, unit_id, &docket->unit, err) &&
           board_find_unit(&docket->schedule->board, &docket->unit, &docket->batch, &docket->lane,
                           err);
}

bool docket_read_tasks(struct docket *docket, struct error *err)
{
    return db_live_tasks(docket->schedule->db, docket->unit.id, &docket->live, err);
}

void docket_free(struct docket *docket)
{
    text_free(&docket->unit.spec);
    db_live_tasks_free(&docket->live);
}

bool docket_is_undecided(const struct docket *docket)
{
    return docket->unit.state == UNIT_OPEN && batch_is_unfinished(&docket->batch->row);
}

static void mark(struct docket *docket)
{
    board_mark(&docket->schedule->board, docket->batch, docket->lane);
}

static void recount(struct docket *docket, int wanted, int64_t position)
{
    struct lane_row *lane = &docket->lane->row;

    if (docket->unit.position > POSITION_FRESH)
        lane->fresh_count--;
    else
        lane->begun_wanted -= docket->unit.wanted;
    lane->begun_wanted += wanted;
    docket->unit.wanted = wanted;
    docket->unit.position = position;
    mark(docket);
}

static bool move(struct docket *docket, int wanted, int64_t position, struct error *err)
{
    recount(docket, wanted, position);
    return db_unit_queue(docket->schedule->db, docket->unit.id, wanted, position, err);
}

static bool move_to_stamp(struct docket *docket, int wanted, int64_t stamp, struct error *err)
{
    if (wanted > 0)
        docket->lane->last_queued = stamp;
    return move(docket, wanted, wanted > 0 ? stamp : -stamp, err);
}

bool docket_queue(struct docket *docket, int wanted, struct error *err)
{
    docket->lane->has_new_work |= wanted > 0;
    return move_to_stamp(docket, wanted, schedule_stamp(docket->schedule), err);
}

bool docket_set_aside(struct docket *docket, struct error *err)
{
    return move(docket, 0, POSITION_ASIDE, err);
}

bool docket_shelve(struct docket *docket, int64_t position, struct error *err)
{
    if (position == POSITION_SEALED)
        docket->lane->has_no_sealed = false;
    else
        docket->lane->has_no_parked = false;
    return move(docket, 0, position, err);
}

bool docket_mark(struct docket *docket, unsigned marks, struct error *err)
{
    const bool is_same = marks == docket->unit.marks;

    docket->unit.marks = marks;
    return is_same || db_unit_mark(docket->schedule->db, docket->unit.id, marks, err);
}

bool docket_end_summons(struct docket *docket, struct error *err)
{
    return !(docket->unit.marks & MARK_SUMMONS) ||
           (db_summons_remove(docket->schedule->db, docket->unit.id, err) &&
            docket_mark(docket, docket->unit.marks & ~MARK_SUMMONS, err));
}

bool docket_close(struct docket *docket, enum unit_state state, int64_t seq, struct error *err)
{
    if (!docket_end_summons(docket, err))
        return false;
    recount(docket, 0, POSITION_ASIDE);
    docket->unit.state = state;
    return db_unit_close(docket->schedule->db, docket->unit.id, state, seq, err);
}

static void count_leased(struct docket *docket, const struct task_row *task)
{
    docket->batch->row.leased_count++;
    turns_charge(docket->batch, task->estimate_ms);
    mark(docket);
}

/* Returns what the task is charged in the end. Its host's word counts only as far as it can be
 * true. */
static int64_t count_ended(struct docket *docket, const struct task_row *task, int64_t claimed_ms)
{
    const int64_t used_ms = LESSER(claimed_ms, docket->schedule->now_clock - task->leased_clock);

    if (task->state == TASK_LEASED) {
        docket->batch->row.leased_count--;
        turns_charge(docket->batch, used_ms - task->estimate_ms);
    }
    mark(docket);
    return used_ms;
}

bool docket_trusts_alone(const struct docket *docket, const struct task_row *task)
{
    return docket->batch->row.is_adaptive && task->standing >= STANDING_PROVEN &&
           !(docket->unit.marks & MARK_AUDITED);
}

static bool move_after_lease(struct docket *docket, const struct task_row *task, struct error *err)
{
    const bool is_first = docket->unit.wanted == docket->batch->row.quorum;
    const int wanted = task->is_summoned || (is_first && docket_trusts_alone(docket, task))
                           ? 0
                           : docket->unit.wanted - 1;

    if (wanted > 0 && is_first && lane_serves_fresh(docket->batch, docket->lane) &&
        docket->lane->row.fresh_count > PLENTY_OF_UNITS)
        return docket_shelve(docket, POSITION_SEALED, err);
    return wanted > 0 && docket->unit.position < POSITION_FRESH
               ? move(docket, wanted, docket->unit.position, err)
               : move_to_stamp(docket, wanted, task->id, err);
}

bool docket_lease(struct docket *docket, const struct task_row *task, const struct device *device,
                  struct error *err)
{
    count_leased(docket, task);
    return db_task_add(docket->schedule->db, task, device, docket->schedule->wall_ms, err) &&
           docket_end_summons(docket, err) && move_after_lease(docket, task, err);
}

static int64_t running_mean(int64_t mean, int64_t latest)
{
    return GREATER(mean ? (7 * mean + latest + 4) / 8 : latest, 1);
}

bool docket_report(struct docket *docket, const struct task_row *task, const struct text *outputs,
                   int64_t run_ms, struct error *err)
{
    const struct schedule *schedule = docket->schedule;
    const int64_t used_ms = count_ended(docket, task, run_ms);
    struct lane_row *lane = &docket->lane->row;

    lane->run_ms = running_mean(lane->run_ms, used_ms);
    /* A straggler must not make its like seem usual. */
    if (task->state == TASK_LEASED && (!task->is_late || !lane->turnaround_ms))
        lane->turnaround_ms =
            running_mean(lane->turnaround_ms, schedule->now_clock - task->leased_clock);
    return db_task_report(schedule->db, task, outputs, run_ms, schedule->wall_ms, err);
}

bool docket_move_task(struct docket *docket, const struct task_row *task, enum task_state state,
                      const char *message, struct error *err)
{
    struct schedule *schedule = docket->schedule;

    if (state == TASK_LEASED)
        count_leased(docket, task);
    else
        count_ended(docket, task, task->estimate_ms);
    if (state == TASK_EXPIRED)
        records_conduct(schedule, task->device_id)->has_lapsed = true;
    /* A run is aimed at one host, whether or not it suits, and is often a first try. */
    if ((state == TASK_EXPIRED || state == TASK_RETURNED) && !docket->batch->row.is_run)
        records_conduct(schedule, task->device_id)->dropped_count++;
    if (state == TASK_ERRORED && !docket->batch->row.is_run)
        records_conduct(schedule, task->device_id)->errored_count++;
    return db_task_move(schedule->db, task, state, message, schedule->wall_ms, err);
}

bool docket_cancel_task(struct docket *docket, const struct task_row *task, struct error *err)
{
    news_wake_host(&docket->schedule->news, task->host_id);
    return docket_move_task(docket, task, TASK_CANCELLED, NULL, err);
}
