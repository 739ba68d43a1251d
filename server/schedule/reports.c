#include "server/schedule/anonymity.h"
#include "server/schedule/match.h"
#include "server/schedule/trial.h"
#include "server/schedule/visit.h"
#include "server/validate/agreement.h"

struct filing {
    struct visit *visit;
    const struct report *report;
    struct report_answer *answer;
    struct task_row task;
    struct text packed;
    struct difference difference;
};

static bool answer_with(struct filing *filing, enum answer answer, const char *detail)
{
    filing->answer->answer = answer;
    filing->answer->detail = detail ? arena_string(&filing->visit->reply->arena, detail) : NULL;
    return true;
}

/* A late report is useful unless its account or network has another task of the unit by now. */
static bool is_still_useful(const struct filing *filing, bool *is_useful, struct error *err)
{
    struct docket *docket = &filing->visit->docket;

    *is_useful = docket_is_undecided(docket) && !docket->batch->row.distrust[0];
    if (!*is_useful || filing->task.state == TASK_LEASED)
        return true;
    const bool ok = docket_read_tasks(docket, err);
    *is_useful = filing->report->outcome == OUTCOME_DONE &&
                 docket->live.count < UNIT_MAX_LIVE_TASKS / 2 &&
                 visit_is_admitted(filing->visit, &filing->task.origin);
    return ok;
}

/* Knowing a hash proves nothing: only a file that was uploaded for this very task counts. */
static bool has_all_files(const struct filing *filing, const struct app *app,
                          const struct output *outputs, bool *has_all, struct error *err)
{
    struct hash uploaded;

    *has_all = true;
    for (int i = 0; *has_all && i < app->output_count; i++) {
        if (outputs[i].bytes)
            continue;
        const bool found = db_task_file_get(filing->visit->schedule->db, filing->task.id,
                                            app->buffers[app->outputs[i]].name, &uploaded, err);
        if (!found && err->code != ERR_NOT_FOUND)
            return false;
        *has_all = found && hash_equal(&uploaded, &outputs[i].sha256);
        /* Only the report says how large a bounded output is. */
        if (*has_all && app->buffers[app->outputs[i]].is_bounded) {
            int64_t size_bytes;

            if (!db_file_size(filing->visit->schedule->db, &uploaded, &size_bytes, err))
                return false;
            *has_all = size_bytes == outputs[i].size_bytes;
        }
    }
    return true;
}

static bool fits_unit(struct filing *filing, const struct manifest *manifest,
                      const struct unit *unit, struct error *why)
{
    const struct hash digest = unit_digest(&manifest->app, &manifest->id, unit);

    if (!hash_equal(&digest, &filing->report->digest))
        return error_set(why, ERR_INVALID,
                         "its digest is not that of the task's bundle, values and inputs");
    return outputs_from_json(&manifest->app, unit, filing->report->outputs, &filing->packed, why);
}

static bool end_without_outputs(struct filing *filing, enum task_state state, const char *message,
                                struct error *err)
{
    struct docket *docket = &filing->visit->docket;

    if (state == TASK_ERRORED)
        trial_note_error(docket->schedule, docket->batch);
    return (!message[0] ||
            schedule_note_problem(docket->schedule, docket->unit.id,
                                  state == TASK_ERRORED ? PROBLEM_ERROR : "was handed back",
                                  message, err)) &&
           docket_end_task(docket, &filing->task, state, message, err);
}

static bool accept_outputs(struct filing *filing, struct error *err)
{
    struct docket *docket = &filing->visit->docket;
    struct memos *memos = docket->schedule->memos;
    const int64_t device_id = filing->task.device_id, lane_id = docket->lane->row.id,
                  run_ms = filing->report->run_ms;

    memos_set_pace(memos, device_id, lane_id,
                   match_pace_ms(memos_pace_ms(memos, device_id, lane_id), run_ms));
    trial_pass(docket->schedule, docket->batch);
    return docket_report(docket, &filing->task, &filing->packed, run_ms, err) &&
           docket_settle(docket, err);
}

static bool take_outputs(struct filing *filing, struct error *err)
{
    const struct docket *docket = &filing->visit->docket;
    const struct manifest *manifest = docket->batch->manifest;
    struct unit unit;
    struct output outputs[APP_MAX_OUTPUTS];
    struct error why;
    bool has_files;

    if (!unit_parse(&manifest->app, docket->unit.spec.bytes, &unit, err))
        return false;
    if (!fits_unit(filing, manifest, &unit, &why))
        return answer_with(filing, ANSWER_UNKNOWN, why.message) &&
               end_without_outputs(filing, TASK_RETURNED, why.message, err);
    if (!outputs_unpack(&manifest->app, filing->packed.bytes, filing->packed.size, outputs, err))
        return false;
    /* Only a NaN disagrees with itself, and asking more hosts would not help. */
    if (docket->batch->row.quorum > 1 &&
        agreement_of_reports(&manifest->app, docket->batch->row.tolerance, outputs, outputs,
                             &filing->difference) == AGREEMENT_NO)
        return end_without_outputs(filing, TASK_ERRORED, filing->difference.text.bytes, err);
    if (!has_all_files(filing, &manifest->app, outputs, &has_files, err))
        return false;
    return has_files ? accept_outputs(filing, err) : answer_with(filing, ANSWER_NEEDS_FILE, NULL);
}

/* Others will read it, in the batch's status and as a failure's reason. */
static bool take_message(struct filing *filing, struct error *err)
{
    const struct report *report = filing->report;
    char host_name[NAME_BYTES], message[MESSAGE_BYTES];

    if (!db_host_name(filing->visit->schedule->db, filing->visit->host.id, host_name, err))
        return false;
    anonymity_copy(message, sizeof message, report->message, host_name);
    return end_without_outputs(
        filing, report->outcome == OUTCOME_ERRORED ? TASK_ERRORED : TASK_RETURNED, message, err);
}

static bool file_report(struct filing *filing, struct error *err)
{
    const struct report *report = filing->report;
    const struct task_row *task = &filing->task;
    struct db *db = filing->visit->schedule->db;
    bool is_useful;

    if (!db_task_get(db, report->task, &filing->task, err) && err->code != ERR_NOT_FOUND)
        return false;
    if (task->host_id != filing->visit->host.id)
        return answer_with(filing, ANSWER_UNKNOWN, "this host has no such task");
    if (task->state == TASK_CANCELLED ||
        (task->state == TASK_RETURNED && report->outcome != OUTCOME_RETURNED))
        return answer_with(filing, ANSWER_UNNEEDED, NULL);
    if (task->state != TASK_LEASED && task->state != TASK_EXPIRED)
        return answer_with(filing, ANSWER_DUPLICATE, NULL);
    if (!docket_open(&filing->visit->docket, task->unit_id, err) ||
        !is_still_useful(filing, &is_useful, err))
        return false;
    if (!is_useful)
        return answer_with(filing, ANSWER_UNNEEDED, NULL);
    return report->outcome == OUTCOME_DONE ? take_outputs(filing, err) : take_message(filing, err);
}

bool visit_take_report(struct visit *visit, const struct report *report,
                       struct report_answer *answer, struct error *err)
{
    struct filing filing = {visit, report, .answer = answer};

    *answer = (struct report_answer){report->task, ANSWER_ACCEPTED, NULL};
    const bool ok = file_report(&filing, err);
    text_free(&filing.packed);
    text_free(&filing.difference.text);
    return ok;
}
