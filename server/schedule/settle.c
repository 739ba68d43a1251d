/* Puts the quorum's verdict on a unit into effect. */
#include "db/feed.h"
#include "server/schedule/schedule.h"
#include "server/validate/agreement.h"

struct hearing {
    struct schedule *schedule;
    struct unit_row unit;
    struct batch_row batch;
    const struct manifest *manifest;
    struct live_tasks live;
    struct ballot ballot;
    struct text difference; /* the latest found */
};

static bool compare_pair(struct hearing *hearing, int first, int second, struct error *err)
{
    const struct live_task *a = &hearing->live.tasks[first], *b = &hearing->live.tasks[second];
    const struct app *app = &hearing->manifest->app;
    struct output of_a[APP_MAX_OUTPUTS], of_b[APP_MAX_OUTPUTS];
    struct text difference = {0};
    bool is_pending = false, ok = true;

    if (!outputs_unpack(app, a->outputs.bytes, a->outputs.size, of_a, err) ||
        !outputs_unpack(app, b->outputs.bytes, b->outputs.size, of_b, err))
        return false;
    if (agreement_of_reports(app, of_a, of_b, &difference) == AGREEMENT_PENDING)
        ok = db_comparison_ask(hearing->schedule->db, (struct pair){a->row.id, b->row.id},
                               &is_pending, &difference, err);
    hearing->ballot.agreement[first][second] = hearing->ballot.agreement[second][first] =
        is_pending        ? AGREEMENT_PENDING
        : difference.size ? AGREEMENT_NO
                          : AGREEMENT_YES;
    hearing->schedule->news.has_comparisons |= is_pending;
    if (difference.size) {
        text_clear(&hearing->difference);
        text_add(&hearing->difference, difference.bytes, difference.size);
    }
    text_free(&difference);
    return ok;
}

static bool fill_ballot(struct hearing *hearing, struct error *err)
{
    const struct live_task *tasks = hearing->live.tasks;

    hearing->ballot.quorum = hearing->batch.quorum;
    hearing->ballot.independence = hearing->schedule->policy.independence;
    hearing->ballot.live = &hearing->live;
    for (int second = 0; second < hearing->live.count; second++)
        for (int first = 0; first < second; first++)
            if (tasks[first].row.state == TASK_REPORTED &&
                tasks[second].row.state == TASK_REPORTED &&
                !compare_pair(hearing, first, second, err))
                return false;
    return true;
}

static bool cancel(struct schedule *schedule, const struct task_row *task, struct error *err)
{
    struct news *news = &schedule->news;

    news->cancelled_hosts =
        memory_resize(news->cancelled_hosts, (size_t)news->cancelled_count + 1, sizeof(int64_t));
    news->cancelled_hosts[news->cancelled_count++] = task->host_id;
    return db_task_move(schedule->db, task, TASK_CANCELLED, NULL, schedule->wall_ms, err);
}

static bool judge_tasks(struct hearing *hearing, struct verdict verdict, struct error *err)
{
    struct schedule *schedule = hearing->schedule;
    bool ok = true;

    for (int i = 0; ok && i < hearing->live.count; i++) {
        const struct task_row *task = &hearing->live.tasks[i].row;
        const bool agrees =
            i == verdict.result || hearing->ballot.agreement[i][verdict.result] == AGREEMENT_YES;

        if (task->state == TASK_LEASED)
            ok = cancel(schedule, task, err);
        else if (task->state == TASK_REPORTED && verdict.fate == FATE_VALID)
            ok = db_task_move(schedule->db, task, agrees ? TASK_AGREED : TASK_DISAGREED, NULL,
                              schedule->wall_ms, err) &&
                 (!agrees || db_device_count_agreement(schedule->db, task->device_id, err));
    }
    return ok;
}

static void explain_failure(const struct hearing *hearing, enum fate fate, struct text *reason)
{
    const char *last_error = NULL;

    for (int i = 0; i < hearing->live.count; i++)
        if (hearing->live.tasks[i].row.state == TASK_ERRORED)
            last_error = text_string(&hearing->live.tasks[i].message);
    if (fate == FATE_DISAGREED)
        text_printf(reason, "no %d reports agree: %s%s", hearing->batch.quorum,
                    text_string(&hearing->difference), last_error ? "; and a host said: " : "");
    text_add_string(reason, last_error ? last_error : "");
}

static bool close_unit(struct hearing *hearing, struct verdict verdict, struct error *err)
{
    struct schedule *schedule = hearing->schedule;
    const bool is_valid = verdict.fate == FATE_VALID;
    struct event_row event = {
        .stamp = schedule_stamp(schedule), .unit_id = hearing->unit.id, .at_ms = schedule->wall_ms};

    if (is_valid)
        event.task_id = hearing->live.tasks[verdict.result].row.id;
    else
        explain_failure(hearing, verdict.fate, &event.reason);
    const bool ok = db_batch_count_outcome(schedule->db, hearing->batch.id, is_valid,
                                           schedule->wall_ms, &event.seq, err) &&
                    db_unit_close(schedule->db, event.unit_id, is_valid ? UNIT_VALID : UNIT_FAILED,
                                  event.seq, err) &&
                    db_event_add(schedule->db, &event, err) && judge_tasks(hearing, verdict, err);
    db_event_free(&event);
    return ok;
}

static bool decide(struct hearing *hearing, struct error *err)
{
    struct schedule *schedule = hearing->schedule;
    const int64_t unit_id = hearing->unit.id;

    if (!catalog_of_unit(schedule->catalog, schedule->db, unit_id, &hearing->batch,
                         &hearing->manifest, err) ||
        !db_live_tasks(schedule->db, unit_id, &hearing->live, err) || !fill_ballot(hearing, err))
        return false;
    if (hearing->difference.size &&
        !schedule_note_problem(schedule, unit_id, "has reports that disagree",
                               hearing->difference.bytes, err))
        return false;
    const struct verdict verdict = quorum_decide(&hearing->ballot);
    if (verdict.fate != FATE_OPEN)
        return close_unit(hearing, verdict, err);
    if (verdict.wanted == hearing->unit.wanted)
        return true;
    schedule->news.has_work |= verdict.wanted > hearing->unit.wanted;
    /* At a new position, the devices that passed it over will look at it again. */
    return db_unit_queue(schedule->db, unit_id, verdict.wanted, schedule_stamp(schedule), err);
}

bool schedule_settle(struct schedule *schedule, int64_t unit_id, struct error *err)
{
    struct hearing hearing = {.schedule = schedule};
    const bool ok = db_unit_get(schedule->db, unit_id, &hearing.unit, err) &&
                    (hearing.unit.state != UNIT_OPEN || decide(&hearing, err));

    text_free(&hearing.unit.spec);
    text_free(&hearing.difference);
    db_live_tasks_free(&hearing.live);
    return ok;
}
