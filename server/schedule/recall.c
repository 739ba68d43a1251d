#include "server/schedule/recall.h"

#include "db/feed.h"
#include "server/schedule/docket.h"
#include "server/schedule/ledger.h"
#include "server/schedule/records.h"

/* Tasks have no index by device, which every lease would pay for, so a recall reads them all. */
#define TASKS_READ_A_STEP 20000
#define TASKS_RECALLED_A_STEP 128

bool recall_start(struct schedule *schedule, const struct suspects *suspects, int64_t stamp,
                  int64_t bar_id, struct error *err)
{
    schedule->news.has_job = true;
    return db_recall_add(
        schedule->db, &(struct recall_row){0, *suspects, stamp, schedule->last_stamp, bar_id}, err);
}

/* The others' reports count again, and earn again, once the unit is valid again. */
static bool unmake_agreement(struct docket *docket, int64_t recalled_id, struct error *err)
{
    const struct live_tasks *agreed = &docket->live;
    bool ok = db_agreed_tasks(docket->schedule->db, docket->unit.id, &docket->live, err);

    for (int i = 0; ok && i < agreed->count; i++) {
        const struct task_row *task = &agreed->tasks[i].row;
        struct conduct *conduct = records_conduct(docket->schedule, task->device_id);

        conduct->agreed_count--;
        conduct->confirmed_count -= task->id != recalled_id;
        conduct->credit -= docket->batch->row.credit;
        ledger_count_task(docket->schedule, task, -1);
        ok = docket_move_task(docket, task,
                              task->id == recalled_id ? TASK_WITHDRAWN : TASK_REPORTED, NULL, err);
    }
    return ok;
}

static bool announce(struct docket *docket, bool is_caught, struct error *err)
{
    struct schedule *schedule = docket->schedule;
    struct batch_row *batch = &docket->batch->row;
    struct event_row event = {++batch->last_seq, schedule_stamp(schedule), docket->unit.id,
                              EVENT_WITHDRAWN, .at_ms = schedule->wall_ms};

    batch->valid_count--;
    batch->withdrawn_count++;
    schedule->ledger.valid_count--;
    schedule->news.withdrawn_count++;
    if (batch->state == BATCH_DONE) {
        batch->state = batch->distrust[0] ? BATCH_HELD : BATCH_RUNNING;
        batch->hold = HOLD_DISTRUST;
        batch->done_ms = 0;
    }
    board_alter(&schedule->board, docket->batch);
    text_add_string(&event.reason, is_caught
                                       ? "a device that it rested on was caught in a wrong report"
                                       : "the operator has barred a device that it rested on");
    const bool ok =
        db_event_add(schedule->db, &event, err) &&
        schedule_note_problem(schedule, docket->unit.id, "was withdrawn", event.reason.bytes, err);
    db_event_free(&event);
    return ok;
}

static bool withdraw_result(struct docket *docket, bool is_caught, int64_t task_id,
                            struct error *err)
{
    if (!unmake_agreement(docket, task_id, err) || !announce(docket, is_caught, err) ||
        !db_unit_withdraw(docket->schedule->db, docket->unit.id, err) ||
        !docket_open(docket, docket->unit.id, err))
        return false;
    if (!docket_is_undecided(docket))
        return docket_close(docket, UNIT_CANCELLED, 0, err);
    /* Whoever agreed with a liar may be its friend; and must not now pass as a proven device's lone
     * report. */
    const bool is_audited = docket->live.count > 1 && docket->batch->row.quorum > 1 &&
                            (is_caught || docket->batch->row.is_adaptive);

    return (!is_audited || docket_mark(docket, MARK_AUDITED, err)) && docket_settle(docket, err);
}

static bool recall_task(struct docket *docket, bool is_caught, int64_t task_id, struct error *err)
{
    struct task_row task;

    if (!db_task_get(docket->schedule->db, task_id, &task, err) ||
        !docket_open(docket, task.unit_id, err))
        return false;
    if (docket->batch->row.state == BATCH_ABANDONED)
        return true;
    if (!is_caught)
        records_conduct(docket->schedule, task.device_id)->is_in_doubt = true;
    if (task.state == TASK_AGREED)
        return withdraw_result(docket, is_caught, task_id, err);
    if (task.state == TASK_LEASED)
        news_wake_host(&docket->schedule->news, task.host_id);
    return docket_end_task(
        docket, &task, task.state == TASK_REPORTED ? TASK_WITHDRAWN : TASK_CANCELLED, NULL, err);
}

static bool take_step(struct docket *docket, struct recall_row *recall, struct error *err)
{
    struct db *db = docket->schedule->db;
    int64_t end_id, task_id;

    if (!db_recall_stretch(db, recall, TASKS_READ_A_STEP, &end_id, err))
        return false;
    for (int i = 0; i < TASKS_RECALLED_A_STEP && recall->done < end_id; i++) {
        if (!db_recall_find(db, recall, end_id, &task_id, err) ||
            (task_id && !recall_task(docket, !recall->bar_id, task_id, err)))
            return false;
        recall->done = task_id ? task_id : end_id;
    }
    return db_recall_advance(db, recall, err);
}

bool recall_work(struct schedule *schedule, bool *has_more, struct error *err)
{
    struct docket docket = {.schedule = schedule};
    struct recall_row recall;

    if (!db_recall_next(schedule->db, schedule->last_recall_id, &recall, err))
        return false;
    schedule->last_recall_id = recall.id;
    *has_more |= recall.id != 0;
    const bool ok = !recall.id || take_step(&docket, &recall, err);
    docket_free(&docket);
    return ok;
}
