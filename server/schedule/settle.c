/* Puts the quorum's verdict on a unit into effect. */
#include <string.h>

#include "db/feed.h"
#include "server/schedule/docket.h"
#include "server/schedule/trial.h"
#include "server/validate/agreement.h"

struct hearing {
    struct docket *docket;
    struct ballot ballot;
    bool has_unlike_reports; /* in any byte */
    struct text difference;  /* the latest found */
};

static bool compare_pair(struct hearing *hearing, int first, int second, struct error *err)
{
    struct docket *docket = hearing->docket;
    const struct live_task *a = &docket->live.tasks[first], *b = &docket->live.tasks[second];
    const struct app *app = &docket->batch->manifest->app;
    struct output of_a[APP_MAX_OUTPUTS], of_b[APP_MAX_OUTPUTS];
    struct text difference = {0};
    bool is_pending = false, ok = true;

    if (!outputs_unpack(app, a->outputs.bytes, a->outputs.size, of_a, err) ||
        !outputs_unpack(app, b->outputs.bytes, b->outputs.size, of_b, err))
        return false;
    if (agreement_of_reports(app, of_a, of_b, &difference) == AGREEMENT_PENDING)
        ok = db_comparison_ask(docket->schedule->db, (struct pair){a->row.id, b->row.id},
                               &is_pending, &difference, err);
    hearing->ballot.agreement[first][second] = hearing->ballot.agreement[second][first] =
        is_pending        ? AGREEMENT_PENDING
        : difference.size ? AGREEMENT_NO
                          : AGREEMENT_YES;
    hearing->has_unlike_reports |= a->outputs.size != b->outputs.size ||
                                   memcmp(a->outputs.bytes, b->outputs.bytes, a->outputs.size) != 0;
    docket->schedule->news.has_comparisons |= is_pending;
    if (difference.size) {
        text_clear(&hearing->difference);
        text_add(&hearing->difference, difference.bytes, difference.size);
    }
    text_free(&difference);
    return ok;
}

/* Standing picks the report that becomes the result, so it matters only if they differ. */
static bool find_standings(struct hearing *hearing, struct error *err)
{
    struct live_tasks *live = &hearing->docket->live;

    for (struct live_task *task = live->tasks; task < live->tasks + live->count; task++) {
        struct device_record record = {0};

        if (hearing->has_unlike_reports &&
            !db_device_record(hearing->docket->schedule->db, task->row.device_id, &record, err))
            return false;
        task->standing = record.agreed_count;
    }
    return true;
}

static bool fill_ballot(struct hearing *hearing, struct error *err)
{
    const struct docket *docket = hearing->docket;
    const struct live_task *tasks = docket->live.tasks;

    hearing->ballot.quorum = docket->batch->row.quorum;
    hearing->ballot.independence = docket->schedule->policy.independence;
    hearing->ballot.live = &docket->live;
    for (int second = 0; second < docket->live.count; second++)
        for (int first = 0; first < second; first++)
            if (tasks[first].row.state == TASK_REPORTED &&
                tasks[second].row.state == TASK_REPORTED &&
                !compare_pair(hearing, first, second, err))
                return false;
    return find_standings(hearing, err);
}

/* Of a straggler and its stand-in from the same account, only the first to finish counts. */
static bool cancel_outrun(struct docket *docket, struct error *err)
{
    for (int i = 0; i < docket->live.count; i++) {
        const struct task_row *task = &docket->live.tasks[i].row;

        if (task->state == TASK_LEASED &&
            quorum_is_outrun(docket->schedule->policy.independence, &docket->live, task))
            return docket_cancel_task(docket, task, err) && docket_read_tasks(docket, err) &&
                   cancel_outrun(docket, err);
    }
    return true;
}

static bool judge_tasks(struct hearing *hearing, struct verdict verdict, struct error *err)
{
    struct docket *docket = hearing->docket;
    bool ok = true;

    for (int i = 0; ok && i < docket->live.count; i++) {
        const struct task_row *task = &docket->live.tasks[i].row;
        const bool agrees =
            i == verdict.result || hearing->ballot.agreement[i][verdict.result] == AGREEMENT_YES;

        if (task->state == TASK_LEASED)
            ok = docket_cancel_task(docket, task, err);
        else if (task->state == TASK_REPORTED && verdict.fate == FATE_VALID)
            ok = docket_move_task(docket, task, agrees ? TASK_AGREED : TASK_DISAGREED, NULL, err);
    }
    return ok;
}

static void explain_failure(const struct hearing *hearing, enum fate fate, struct text *reason)
{
    const struct live_tasks *live = &hearing->docket->live;
    const char *last_error = NULL;

    for (int i = 0; i < live->count; i++)
        if (live->tasks[i].row.state == TASK_ERRORED)
            last_error = text_string(&live->tasks[i].message);
    if (fate == FATE_DISAGREED)
        text_printf(reason, "no %d reports agree: %s%s", hearing->ballot.quorum,
                    text_string(&hearing->difference), last_error ? "; and a host said: " : "");
    text_add_string(reason, last_error ? last_error : "");
}

static void count_outcome(struct schedule *schedule, struct batch *batch, bool is_valid)
{
    struct batch_row *row = &batch->row;

    row->valid_count += is_valid;
    row->failed_count += !is_valid;
    row->last_seq++;
    schedule->news.valid_count += is_valid;
    schedule->news.failed_count += !is_valid;
    trial_review(schedule, batch);
    if (row->valid_count + row->failed_count < row->unit_count)
        return;
    row->state = BATCH_DONE;
    row->done_ms = schedule->wall_ms;
    row->trial_units = 0;
    board_alter(&schedule->board, batch);
}

static bool close_unit(struct hearing *hearing, struct verdict verdict, struct error *err)
{
    struct docket *docket = hearing->docket;
    struct schedule *schedule = docket->schedule;
    const bool is_valid = verdict.fate == FATE_VALID;

    count_outcome(schedule, docket->batch, is_valid);
    struct event_row event = {docket->batch->row.last_seq, schedule_stamp(schedule),
                              docket->unit.id, .at_ms = schedule->wall_ms};
    if (is_valid)
        event.task_id = docket->live.tasks[verdict.result].row.id;
    else
        explain_failure(hearing, verdict.fate, &event.reason);
    const bool ok = docket_close(docket, is_valid ? UNIT_VALID : UNIT_FAILED, event.seq, err) &&
                    db_event_add(schedule->db, &event, err) && judge_tasks(hearing, verdict, err);
    db_event_free(&event);
    return ok;
}

static bool decide(struct hearing *hearing, bool has_lost_task, struct error *err)
{
    struct docket *docket = hearing->docket;

    if (!docket_read_tasks(docket, err) || !cancel_outrun(docket, err) ||
        !fill_ballot(hearing, err))
        return false;
    if (hearing->difference.size &&
        !schedule_note_problem(docket->schedule, docket->unit.id, "has reports that disagree",
                               hearing->difference.bytes, err))
        return false;
    const struct verdict verdict = quorum_decide(&hearing->ballot);
    if (verdict.fate != FATE_OPEN)
        return close_unit(hearing, verdict, err);
    return (verdict.wanted == docket->unit.wanted && !has_lost_task) ||
           docket_queue(docket, verdict.wanted, err);
}

static bool settle(struct docket *docket, bool has_lost_task, struct error *err)
{
    struct hearing hearing = {.docket = docket};
    const bool ok = !docket_is_undecided(docket) || decide(&hearing, has_lost_task, err);

    text_free(&hearing.difference);
    return ok;
}

bool docket_settle(struct docket *docket, struct error *err)
{
    return settle(docket, false, err);
}

bool docket_end_task(struct docket *docket, const struct task_row *task, enum task_state state,
                     const char *message, struct error *err)
{
    return docket_move_task(docket, task, state, message, err) && settle(docket, true, err);
}

bool schedule_settle(struct schedule *schedule, int64_t unit_id, struct error *err)
{
    struct docket docket = {.schedule = schedule};
    const bool ok = docket_open(&docket, unit_id, err) && docket_settle(&docket, err);

    docket_free(&docket);
    return ok;
}
