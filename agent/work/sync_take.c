/* What a sync's reply brings: answers to reports, cancellations and new tasks. */
#include <sodium.h>
#include <string.h>

#include "agent/work/live.h"
#include "agent/work/sync_parts.h"
#include "agent/work/task.h"
#include "agent/work/terms.h"
#include "common/clock.h"

#define RENEW_LEAST_MS 100
/* A server that says there is more, and gives none, is not asked again at once. */
#define FRUITLESS_REST_MS 50

static void take_answer(struct project *project, const struct report_answer *answer)
{
    struct task *task = task_find(project, answer->task);

    if (!task || task->stage != STAGE_UNSENT)
        return;
    if (answer->answer == ANSWER_NEEDS_FILE) {
        /* The first time, the upload begins at once. */
        task->backoff.until_ms = task->backoff.failures > 1 ? task->backoff.until_ms : 0;
        task_pass_on(task, STAGE_NEEDS_UPLOAD);
        return;
    }
    if (task->report.outcome == OUTCOME_DONE && answer->answer <= ANSWER_DUPLICATE) {
        project->delivered_count++;
        project->tally.task_count++;
        project->tally.run_ms += task->report.run_ms;
    }
    task_cancel(task);
}

/* Returns the place of the station that it is for, or -1. */
static int take_lease(struct project *project, const struct lease *lease, int *held_count)
{
    struct error refusal;

    if (task_find(project, lease->task) || !task_has_room_for(project, lease) ||
        ++*held_count > SYNC_MAX_HELD)
        return -1;
    struct station *station = station_find(project->agent, lease->device);
    if (station && !terms_admit(station, lease)) {
        project->must_sync = true; /* which does not list it, and so hands it back */
        return -1;
    }
    struct task *task = task_add_lease(project, lease);
    if (station && project_may_use(project, station)) {
        task->station = station;
        return station_place(station);
    }
    error_record(&refusal, ERR_FORBIDDEN, "this host did not offer the device \"%.60s\"",
                 lease->device);
    task_fail(task, &refusal);
    return -1;
}

static bool asked_for_work(const struct sync_request *request, const struct station *station)
{
    for (int i = 0; i < request->device_count; i++)
        if (text_equal(request->devices[i].device.id, station->sample.device.id))
            return request->devices[i].want_ms > 0;
    return false;
}

void sync_take_leases(struct project *project, const struct sync_request *request,
                      const struct sync_reply *reply)
{
    int held_count = request->held_count + request->report_count;
    bool any_taken = false;

    for (int i = 0; i < project->agent->station_count; i++)
        project->is_dry[i] = !reply->more && asked_for_work(request, &project->agent->stations[i]);
    for (int i = 0; i < reply->lease_count; i++) {
        const int place = take_lease(project, &reply->leases[i], &held_count);

        if (place >= 0 && reply->leases[i].is_run)
            project->has_offered_run[place] = false;
        else if (place >= 0)
            project->is_dry[place] = false;
        any_taken |= place >= 0;
    }
    if (reply->more)
        memset(project->has_offered_run, 0, sizeof project->has_offered_run);
    if (!any_taken && (reply->more || reply->lease_count))
        project->backoff.until_ms = clock_monotonic_ms() + FRUITLESS_REST_MS;
}

static void take_standing(struct project *project, const struct sync_reply *reply)
{
    if (reply->has_credit) {
        project->has_credit = true;
        project->credit = reply->credit;
    }
    if (reply->account_id > 0)
        project->tally.account_id = reply->account_id;
    text_copy_printable(project->notice, sizeof project->notice, reply->notice);
}

void sync_take_reply(struct project *project, const struct sync_request *request,
                     const struct sync_reply *reply)
{
    project->backoff = (struct backoff){0};
    project->generation = reply->generation;
    project->renew_ms = GREATER(reply->renew_ms, RENEW_LEAST_MS);
    take_standing(project, reply);
    live_note_sent(project, request);
    /* Any report that is left unanswered must not be sent again at once. */
    const int64_t now_ms = clock_monotonic_ms();
    const uint32_t jitter = randombytes_random();
    for (int i = 0; i < request->report_count; i++) {
        struct task *task = task_find(project, request->reports[i].task);

        task->backoff = backoff_after_failure(task->backoff, now_ms, BACKOFF_LONGEST_MS, jitter);
    }
    for (int i = 0; i < reply->answer_count; i++)
        take_answer(project, &reply->answers[i]);
    for (int i = 0; i < reply->cancelled_count; i++) {
        struct task *task = task_find(project, reply->cancelled[i]);

        if (task)
            task_cancel(task);
    }
}
