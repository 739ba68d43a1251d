#include "agent/work/agent.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>

#include "agent/work/outbox.h"
#include "common/clock.h"
#include "common/log.h"

#define REFUSAL_LONGEST_MS 3600000
/* So that a refusal begins at about two seconds, not at a quarter of one. */
#define REFUSAL_HEAD_START 3

void agent_lock(struct agent *agent)
{
    pthread_mutex_lock(&agent->lock);
}

void agent_unlock(struct agent *agent)
{
    pthread_mutex_unlock(&agent->lock);
}

void agent_notify(struct agent *agent)
{
    pthread_cond_broadcast(&agent->changed);
}

void agent_wait(struct agent *agent, int64_t until_ms)
{
    if (until_ms == INT64_MAX)
        pthread_cond_wait(&agent->changed, &agent->lock);
    else
        clock_wait_until(&agent->changed, &agent->lock, until_ms);
}

struct backoff agent_back_off(struct backoff before, int64_t longest_ms)
{
    return backoff_after_failure(before, clock_monotonic_ms(), longest_ms, randombytes_random());
}

struct task *task_add(struct project *project, int64_t id)
{
    struct task **end = &project->agent->tasks;

    while (*end)
        end = &(*end)->next;
    *end = memory_new(1, sizeof **end);
    (*end)->project = project;
    (*end)->report.task = id;
    return *end;
}

struct task *task_find(const struct project *project, int64_t id)
{
    struct task *task = project->agent->tasks;

    while (task && (task->project != project || task->report.task != id))
        task = task->next;
    return task;
}

struct task *task_await(struct courier *courier, enum task_stage stage,
                        bool (*suits)(const struct task *task))
{
    const struct project *project = courier->project;
    struct agent *agent = project->agent;

    while (!agent->is_stopping) {
        const int64_t now_ms = clock_monotonic_ms();
        int64_t until_ms = INT64_MAX;

        for (struct task *task = agent->tasks; task; task = task->next) {
            if (task->project != project || task->stage != stage || task->is_taken ||
                (suits && !suits(task)))
                continue;
            if (task->backoff.until_ms <= now_ms) {
                task->is_taken = true;
                task->courier = courier;
                http_resume(courier->http);
                return task;
            }
            until_ms = LESSER(until_ms, task->backoff.until_ms);
        }
        agent_wait(agent, until_ms);
    }
    return NULL;
}

void task_pass_on(struct task *task, enum task_stage stage)
{
    agent_notify(task->project->agent);
    task->is_taken = false;
    task->courier = NULL;
    if (task->is_cancelled) {
        task_cancel(task);
        return;
    }
    task->stage = stage;
    if (stage == STAGE_READY)
        wake_up(&task->station->wake);
}

void station_refuse(struct station *station, const struct hash *bundle_id, int64_t longest_ms)
{
    struct refusal *refusal = station->refusals;

    for (struct refusal *other = station->refusals; other < station->refusals + SYNC_MAX_REFUSED;
         other++) {
        if (hash_equal(&other->bundle_id, bundle_id)) {
            refusal = other;
            break;
        }
        if (other->backoff.until_ms < refusal->backoff.until_ms)
            refusal = other;
    }
    if (!hash_equal(&refusal->bundle_id, bundle_id))
        *refusal = (struct refusal){*bundle_id, {REFUSAL_HEAD_START, 0}};
    /* The tasks that were already here fail the same way, and count as one failure. */
    if (refusal->backoff.until_ms <= clock_monotonic_ms())
        refusal->backoff = agent_back_off(refusal->backoff, longest_ms);
}

void station_forgive(struct station *station, const struct hash *bundle_id)
{
    for (struct refusal *refusal = station->refusals;
         refusal < station->refusals + SYNC_MAX_REFUSED; refusal++)
        if (hash_equal(&refusal->bundle_id, bundle_id))
            *refusal = (struct refusal){0};
    station->problem[0] = '\0';
}

void task_fail(struct task *task, const struct error *failure)
{
    struct report *report = &task->report;
    struct station *station = task->station;

    report->outcome = failure->code == ERR_UNIT ? OUTCOME_ERRORED : OUTCOME_RETURNED;
    text_copy_printable(report->message, sizeof report->message, failure->message);
    if (!station || !text_equal(station->problem, report->message))
        log_line("%s: unit %" PRId64 " of %s %s: %s", task->project->membership.name,
                 task->unit_number, task->batch,
                 report->outcome == OUTCOME_ERRORED ? "failed" : "was handed back",
                 report->message);
    if (station)
        text_copy_printable(station->problem, sizeof station->problem, report->message);
    if (station && report->outcome == OUTCOME_RETURNED)
        station_refuse(station, &task->bundle_id, REFUSAL_LONGEST_MS);
    task->backoff = (struct backoff){0};
    /* A return needs no saving: the server takes back any task that a host no longer lists. */
    task_pass_on(task, report->outcome == OUTCOME_ERRORED ? STAGE_UNSAVED : STAGE_UNSENT);
}

void task_cancel(struct task *task)
{
    task->is_cancelled = true;
    if (!task->is_taken) {
        outbox_remove(task->project->folder.text, &task->report, task->saved);
        task->saved = NULL;
        task_free(task);
    } else if (task->courier) {
        http_interrupt(task->courier->http);
    } else if (task->station) {
        wake_up(&task->station->wake);
    }
}

static void release_bundle(struct project *project, struct trusted_bundle *bundle)
{
    struct trusted_bundle **place = &project->bundles;

    if (!bundle || --bundle->users > 0)
        return;
    while (*place != bundle)
        place = &(*place)->next;
    *place = bundle->next;
    manifest_free(bundle->manifest);
    text_free(&bundle->text);
    free(bundle);
}

void task_free(struct task *task)
{
    struct task **place = &task->project->agent->tasks;

    while (*place != task)
        place = &(*place)->next;
    *place = task->next;
    release_bundle(task->project, task->bundle);
    outbox_forget(task->saved);
    json_decref(task->values);
    json_decref(task->report.outputs);
    free(task->unit);
    free(task);
}

bool project_may_use(const struct project *project, const struct station *station)
{
    return station->options.device.kind != DEVICE_CPU || project->membership.allows_cpu;
}

void project_note_problem(struct project *project, const struct error *problem)
{
    char message[MESSAGE_BYTES];

    text_copy_printable(message, sizeof message, problem ? problem->message : "");
    if (project->agent->is_stopping || text_equal(message, project->problem))
        return;
    /* Network errors quote timings, so they differ every time: the first of a spell is enough. */
    if (!problem || problem->code != ERR_NETWORK || !project->problem[0])
        log_line("%s: %s", project->membership.name, problem ? message : "in touch again.");
    text_copy_printable(project->problem, sizeof project->problem, message);
}
