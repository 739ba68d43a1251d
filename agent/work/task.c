#include "agent/work/task.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "agent/work/live.h"
#include "agent/work/outbox.h"
#include "agent/work/shelf.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/outputs.h"
#include "common/program.h"

#define REFUSAL_LONGEST_MS 3600000
#define PROGRESS_BYTES (256 * KIB)
/* Of all of a project's tasks. That is thousands of the largest units that an app can have. */
#define VALUES_MAX_BYTES (64 * MIB)
#define JSON_VALUE_BYTES 128

static size_t bucket_of(int64_t id)
{
    return (size_t)id % TASK_BUCKETS;
}

struct task *task_add(struct project *project, int64_t id)
{
    struct agent *agent = project->agent;
    struct task *task = memory_new(1, sizeof *task);

    task->project = project;
    task->report.task = id;
    task->place = agent->tasks ? agent->tasks_end : &agent->tasks;
    task->next_in_bucket = project->buckets[bucket_of(id)];
    *task->place = project->buckets[bucket_of(id)] = task;
    agent->tasks_end = &task->next;
    return task;
}

static void unlist(struct task *task)
{
    struct task **in_bucket = &task->project->buckets[bucket_of(task->report.task)];

    while (*in_bucket != task)
        in_bucket = &(*in_bucket)->next_in_bucket;
    *in_bucket = task->next_in_bucket;
    *task->place = task->next;
    *(task->next ? &task->next->place : &task->project->agent->tasks_end) = task->place;
}

static int64_t weigh(json_t *json)
{
    int64_t size_bytes = JSON_VALUE_BYTES + (int64_t)json_string_length(json);
    const char *key;
    json_t *member;
    size_t i;

    json_object_foreach(json, key, member)
        size_bytes += (int64_t)strlen(key) + weigh(member);
    json_array_foreach(json, i, member)
        size_bytes += weigh(member);
    return size_bytes;
}

bool task_has_room_for(const struct project *project, const struct lease *lease)
{
    return project->values_bytes + weigh(lease->values) <= VALUES_MAX_BYTES;
}

/* For the last task in the list. */
static void put_first(struct task *task)
{
    struct agent *agent = task->project->agent;

    if (agent->tasks == task)
        return;
    *task->place = NULL;
    agent->tasks_end = task->place;
    task->next = agent->tasks;
    task->next->place = &task->next;
    task->place = &agent->tasks;
    agent->tasks = task;
}

struct task *task_add_lease(struct project *project, const struct lease *lease)
{
    struct task *task = task_add(project, lease->task);

    text_copy_printable(task->batch, sizeof task->batch, lease->batch);
    task->unit_number = lease->unit_number;
    task->estimate_ms = lease->estimate_ms;
    task->bundle_id = lease->bundle;
    task->is_run = lease->is_run;
    if (task->is_run)
        put_first(task);
    task->values = json_incref(lease->values);
    project->values_bytes += task->values_bytes = weigh(lease->values);
    pthread_cond_signal(&project->to_fetch);
    return task;
}

struct task *task_find(const struct project *project, int64_t id)
{
    struct task *task = project->buckets[bucket_of(id)];

    while (task && task->report.task != id)
        task = task->next_in_bucket;
    return task;
}

struct task *task_await(struct courier *courier, enum task_stage stage,
                        bool (*suits)(const struct task *task))
{
    struct project *project = courier->project;
    struct agent *agent = project->agent;

    while (!project->is_stopping) {
        const int64_t now_ms = clock_monotonic_ms();
        int64_t until_ms = INT64_MAX;

        for (struct task *task = agent->tasks; task; task = task->next) {
            if (task->project != project || task->stage != stage || task->is_taken ||
                (suits && !suits(task)))
                continue;
            const int64_t due_ms = GREATER(task->backoff.until_ms, project->transfers_at_ms);
            if (due_ms <= now_ms) {
                task->is_taken = true;
                task->courier = courier;
                courier->moved_bytes = http_moved_bytes(courier->http);
                http_resume(courier->http);
                return task;
            }
            until_ms = LESSER(until_ms, due_ms);
        }
        clock_wait_until(stage == STAGE_UNFETCHED ? &project->to_fetch : &project->to_upload,
                         &agent->lock, until_ms);
    }
    return NULL;
}

void task_pass_on(struct task *task, enum task_stage stage)
{
    struct project *project = task->project;

    task->is_taken = false;
    task->courier = NULL;
    if (task->is_cancelled) {
        task_cancel(task);
        return;
    }
    /* Only once its report is on disk, or there is none to lose. */
    if (stage == STAGE_UNSENT)
        task_drop_checkpoints(task);
    task->stage = stage;
    if (stage == STAGE_READY)
        wake_up(&task->station->wake);
    else
        pthread_cond_broadcast(stage == STAGE_UNFETCHED      ? &project->to_fetch
                               : stage == STAGE_NEEDS_UPLOAD ? &project->to_upload
                               : stage == STAGE_UNSAVED      ? &project->agent->to_save
                                                             : &project->agent->changed);
}

bool task_heed_overload(struct task *task, const struct error *failure)
{
    const struct http *http = task->courier->http;
    /* Any other failure may have come before a call, and then the status is an older one's. */
    const bool is_overload =
        (failure->code == ERR_BUSY || failure->code == ERR_NETWORK) && http_is_busy(http);

    if (is_overload) {
        const int64_t retry_at_ms = project_retry_at_ms(http);

        task->project->transfers_at_ms = GREATER(task->project->transfers_at_ms, retry_at_ms);
    }
    return is_overload;
}

void task_back_off(struct task *task)
{
    const bool got_on =
        http_moved_bytes(task->courier->http) - task->courier->moved_bytes > PROGRESS_BYTES;

    task->backoff =
        agent_back_off(got_on ? (struct backoff){0} : task->backoff, BACKOFF_LONGEST_MS);
}

struct path task_title(const struct task *task)
{
    return path_printf("%s: unit %" PRId64 " of %s", task->project->membership.name,
                       task->unit_number, task->batch);
}

bool task_make_report(const struct task *task, const struct text *packed, int64_t run_ms,
                      struct report *report, struct error *err)
{
    const struct app *app = &task->bundle->manifest->app;
    struct output outputs[APP_MAX_OUTPUTS];

    if (!outputs_unpack(app, packed->bytes, packed->size, outputs, err))
        return false;
    *report = (struct report){task->report.task, OUTCOME_DONE,
                              unit_digest(app, &task->bundle_id, task->unit), run_ms,
                              .outputs = json_object()};
    for (int i = 0; i < app->output_count; i++)
        json_object_set_new(report->outputs, app->buffers[app->outputs[i]].name,
                            output_to_json(&outputs[i]));
    return true;
}

void task_fail(struct task *task, const struct error *failure)
{
    struct report *report = &task->report;
    struct station *station = task->station;

    report->outcome = failure->code == ERR_UNIT ? OUTCOME_ERRORED : OUTCOME_RETURNED;
    text_copy_printable(report->message, sizeof report->message, failure->message);
    if (!station || station_note_problem(station, report->message))
        log_line("%s %s: %s", task_title(task).text,
                 report->outcome == OUTCOME_ERRORED ? "failed" : "was handed back",
                 report->message);
    if (station && report->outcome == OUTCOME_RETURNED && !task->is_run)
        station_refuse(station, &task->bundle_id, REFUSAL_LONGEST_MS);
    task->backoff = (struct backoff){0};
    /* A return needs no saving: the server takes back any task that a host no longer lists. */
    task_pass_on(task, report->outcome == OUTCOME_ERRORED ? STAGE_UNSAVED : STAGE_UNSENT);
}

void task_reject(struct task *task, const struct error *failure)
{
    if ((failure->code != ERR_UNTRUSTED && failure->code != ERR_NOT_FOUND) || task->must_rehash) {
        task_fail(task, failure);
        return;
    }
    log_line("%s: fetching a cached file again, because %s", task->project->membership.name,
             failure->message);
    task->must_rehash = true;
    task_pass_on(task, STAGE_UNFETCHED);
}

bool task_is_exclusive(const struct task *task)
{
    const struct program_spec *program = task->bundle->manifest->program;

    return program && program->is_exclusive;
}

void task_set_shelved(struct task *task, int64_t size_bytes, int64_t saved_ms)
{
    task->project->agent->claimed_bytes += size_bytes - task->progress.shelved_bytes;
    task->progress.shelved_bytes = size_bytes;
    task->progress.shelved_saved_ms = saved_ms;
}

void task_drop_checkpoints(struct task *task)
{
    if (task->progress.shelved_bytes)
        shelf_remove(task->project->folder.text, task->report.task);
    task_set_shelved(task, 0, 0);
    store_destroy(&task->progress.store);
    task->progress = (struct progress){.beginnings = task->progress.beginnings + 1};
}

void task_cancel(struct task *task)
{
    task->is_cancelled = true;
    if (!task->is_taken) {
        task_drop_checkpoints(task);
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
    struct agent *agent = task->project->agent;

    unlist(task);
    agent->claimed_bytes -= task->claimed_bytes + task->progress.shelved_bytes;
    task->project->values_bytes -= task->values_bytes;
    agent_notify(agent);
    store_destroy(&task->progress.store);
    release_bundle(task->project, task->bundle);
    outbox_forget(task->saved);
    live_free(task);
    json_decref(task->values);
    json_decref(task->report.outputs);
    free(task->unit);
    free(task);
}
