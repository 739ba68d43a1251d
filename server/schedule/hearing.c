#include "server/schedule/hearing.h"

#include <math.h>
#include <string.h>

#include "server/validate/agreement.h"

static void note_difference(struct hearing *hearing, int first, int second,
                            const struct difference *difference)
{
    text_clear(&hearing->difference);
    text_add(&hearing->difference, difference->text.bytes, difference->text.size);
    hearing->near[first] |= (task_set)difference->is_near << second;
    hearing->near[second] |= (task_set)difference->is_near << first;
    hearing->has_gross_difference |= !difference->is_near;
    hearing->needed.relative = fmax(hearing->needed.relative, difference->needed.relative);
    hearing->needed.absolute = fmax(hearing->needed.absolute, difference->needed.absolute);
}

static bool compare_pair(struct hearing *hearing, int first, int second, struct error *err)
{
    struct docket *docket = hearing->docket;
    const struct live_task *a = &docket->live.tasks[first], *b = &docket->live.tasks[second];
    const struct app *app = &docket->batch->manifest->app;
    struct output of_a[APP_MAX_OUTPUTS], of_b[APP_MAX_OUTPUTS];
    struct difference difference = {0};
    bool is_pending = false, ok = true;

    if (!outputs_unpack(app, a->outputs.bytes, a->outputs.size, of_a, err) ||
        !outputs_unpack(app, b->outputs.bytes, b->outputs.size, of_b, err))
        return false;
    if (agreement_of_reports(app, docket->batch->row.tolerance, of_a, of_b, &difference) ==
        AGREEMENT_PENDING)
        ok = db_comparison_ask(docket->schedule->db, (struct pair){a->row.id, b->row.id},
                               &is_pending, &difference, err);
    hearing->ballot.agreement[first][second] = hearing->ballot.agreement[second][first] =
        is_pending             ? AGREEMENT_PENDING
        : difference.text.size ? AGREEMENT_NO
                               : AGREEMENT_YES;
    hearing->has_unlike_reports |= a->outputs.size != b->outputs.size ||
                                   memcmp(a->outputs.bytes, b->outputs.bytes, a->outputs.size) != 0;
    docket->schedule->news.has_comparisons |= is_pending;
    if (difference.text.size)
        note_difference(hearing, first, second, &difference);
    text_free(&difference.text);
    return ok;
}

bool hearing_find_standings(struct hearing *hearing, struct error *err)
{
    struct live_tasks *live = &hearing->docket->live;
    struct record record;

    for (struct live_task *task = live->tasks; task < live->tasks + live->count; task++) {
        if (!db_record_get(hearing->docket->schedule->db, task->row.device_id, &record, err))
            return false;
        task->row.standing = standing_of(&record);
        task->seniority = record.agreed_count;
    }
    return true;
}

bool hearing_open(struct hearing *hearing, struct error *err)
{
    const struct docket *docket = hearing->docket;
    const struct live_tasks *live = &docket->live;
    bool has_errors = false;

    hearing->ballot.quorum = docket->batch->row.quorum;
    hearing->ballot.independence = docket->schedule->policy.independence;
    hearing->ballot.live = live;
    hearing->ballot.is_audited = docket->unit.marks & MARK_AUDITED;
    for (int second = 0; second < live->count; second++) {
        has_errors |= live->tasks[second].row.state == TASK_ERRORED;
        if (live->tasks[second].row.state != TASK_REPORTED)
            continue;
        for (int first = 0; first < second; first++)
            if (hearing->reported >> first & 1 && !compare_pair(hearing, first, second, err))
                return false;
        hearing->reported |= 1U << second;
    }
    /* Where all say the same, standing decides nothing. */
    return (!hearing->has_unlike_reports && !has_errors) || hearing_find_standings(hearing, err);
}

void hearing_free(struct hearing *hearing)
{
    text_free(&hearing->difference);
}
