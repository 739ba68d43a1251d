#include "server/schedule/outcome.h"

#include "db/feed.h"
#include "server/schedule/discord.h"
#include "server/schedule/ledger.h"
#include "server/schedule/records.h"
#include "server/schedule/trial.h"

static task_set agreeing_tasks(const struct hearing *hearing, int result)
{
    task_set set = 1U << result;

    for (int i = 0; i < hearing->docket->live.count; i++)
        set |= (task_set)(hearing->ballot.agreement[i][result] == AGREEMENT_YES) << i;
    return set;
}

static void describe_result(const struct hearing *hearing, struct verdict verdict, task_set agreed,
                            struct event_row *event)
{
    const struct live_tasks *live = &hearing->docket->live;
    const struct task_row *result = &live->tasks[verdict.result].row;

    event->kind = EVENT_VALID;
    event->task_id = result->id;
    for (int i = 0; i < live->count; i++) {
        if (!(agreed >> i & 1))
            continue;
        event->agreed_ids[event->agreed_count++] = live->tasks[i].row.id;
        if (live->tasks[i].row.is_summoned && agreed != 1U << i)
            event->method = METHOD_AUDIT;
    }
    if (verdict.dissent)
        event->method = result->standing == STANDING_REFEREE ? METHOD_REFEREE : METHOD_MAJORITY;
    else if (event->agreed_count < hearing->docket->batch->row.quorum)
        event->method = METHOD_ADAPTIVE;
}

static void explain_failure(const struct hearing *hearing, enum fate fate, struct event_row *event)
{
    const struct live_tasks *live = &hearing->docket->live;
    const char *last_error = NULL;

    for (int i = 0; i < live->count; i++)
        if (live->tasks[i].row.state == TASK_ERRORED)
            last_error = text_string(&live->tasks[i].message);
    event->kind = EVENT_FAILED;
    if (fate == FATE_DISAGREED)
        text_printf(&event->reason, "no %d reports agree: %s%s", hearing->ballot.quorum,
                    text_string(&hearing->difference), last_error ? "; and a host said: " : "");
    text_add_string(&event->reason, last_error ? last_error : "");
}

/* Those who lose are blamed only as far as the winners can be believed. */
static void judge(const struct hearing *hearing, struct verdict verdict, task_set agreed, int place)
{
    const struct docket *docket = hearing->docket;
    const struct task_row *task = &docket->live.tasks[place].row;
    const bool is_outranked = task->standing == STANDING_NEW ||
                              docket->live.tasks[verdict.result].row.standing > STANDING_NEW;
    struct conduct *conduct = records_conduct(docket->schedule, task->device_id);

    if (agreed >> place & 1) {
        conduct->agreed_count++;
        conduct->confirmed_count += agreed != 1U << place;
        conduct->credit += docket->batch->row.credit;
        ledger_count_task(docket->schedule, task, 1);
    } else if (task->state == TASK_ERRORED) {
        conduct->has_faulted |= is_outranked;
    } else if (verdict.dissent >> place & 1 && !discord_excuses(hearing, verdict, place)) {
        conduct->caught_task = GREATER(conduct->caught_task, verdict.convicts ? task->id : 0);
        conduct->has_faulted |= !verdict.convicts && is_outranked;
        conduct->is_in_doubt = true;
    } else {
        conduct->is_in_doubt = true;
    }
}

static bool end_tasks(struct hearing *hearing, struct verdict verdict, task_set agreed,
                      struct error *err)
{
    struct docket *docket = hearing->docket;
    bool ok = true;

    for (int i = 0; ok && i < docket->live.count; i++) {
        const struct task_row *task = &docket->live.tasks[i].row;

        if (task->state == TASK_LEASED) {
            ok = docket_cancel_task(docket, task, err);
        } else if (verdict.fate == FATE_VALID) {
            judge(hearing, verdict, agreed, i);
            ok = task->state != TASK_REPORTED ||
                 docket_move_task(docket, task, agreed >> i & 1 ? TASK_AGREED : TASK_DISAGREED,
                                  NULL, err);
        }
    }
    return ok;
}

static void count_outcome(struct schedule *schedule, struct batch *batch, bool is_valid)
{
    struct batch_row *row = &batch->row;

    row->valid_count += is_valid;
    row->failed_count += !is_valid;
    schedule->ledger.valid_count += is_valid;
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

bool outcome_record(struct hearing *hearing, struct verdict verdict, struct error *err)
{
    struct docket *docket = hearing->docket;
    struct schedule *schedule = docket->schedule;
    const bool is_valid = verdict.fate == FATE_VALID;
    const task_set agreed = is_valid ? agreeing_tasks(hearing, verdict.result) : 0;
    struct event_row event = {++docket->batch->row.last_seq, schedule_stamp(schedule),
                              docket->unit.id, .at_ms = schedule->wall_ms};

    if (is_valid)
        describe_result(hearing, verdict, agreed, &event);
    else
        explain_failure(hearing, verdict.fate, &event);
    const bool ok = docket_close(docket, is_valid ? UNIT_VALID : UNIT_FAILED, event.seq, err) &&
                    db_event_add(schedule->db, &event, err) &&
                    end_tasks(hearing, verdict, agreed, err);
    count_outcome(schedule, docket->batch, is_valid);
    db_event_free(&event);
    return ok;
}
