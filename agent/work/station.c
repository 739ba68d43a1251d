/* The thread that keeps one device busy. Its runner always has the next task queued, so the device
 * does not wait for the agent between two. */
#include <stdlib.h>
#include <unistd.h>

#include "agent/work/cache.h"
#include "agent/work/outbox.h"
#include "agent/work/threads.h"
#include "common/clock.h"
#include "common/collector.h"
#include "common/log.h"
#include "common/thread.h"

#define QUEUE_LENGTH 2
/* A runner takes a quarter of a second to start, but holds half a GiB of the GPU. */
#define IDLE_RUNNER_MS 10000

struct shift {
    struct station *station;
    struct runner runner;
    const struct project *project; /* whose bundle the runner has, */
    struct hash bundle_id;         /* and which */
    struct task *queue[QUEUE_LENGTH];
    int queued;
    struct collector collector; /* for queue[0] */
};

static bool fits_runner(const struct shift *shift, const struct task *task)
{
    return shift->runner.pid && shift->project == task->project &&
           hash_equal(&shift->bundle_id, &task->bundle_id);
}

/* This and the next three need the lock. */
static struct task *take_next(struct shift *shift)
{
    for (struct task *task = shift->station->agent->tasks; task && shift->queued < QUEUE_LENGTH;
         task = task->next) {
        if (task->station != shift->station || task->stage != STAGE_READY || task->is_taken)
            continue;
        task->is_taken = shift->queued == 0 || fits_runner(shift, task);
        return task->is_taken ? task : NULL;
    }
    return NULL;
}

static void begin_first(struct shift *shift)
{
    struct station *station = shift->station;
    const struct task *task = shift->queued ? shift->queue[0] : NULL;

    station->running = task;
    station->began_ms = clock_monotonic_ms();
    station->fraction = 0;
    agent_notify(station->agent);
    if (task)
        collector_start(&shift->collector, &task->bundle->manifest->app, task->unit,
                        outbox_output_path(task->project->folder.text, task->report.task, "").text);
}

/* Takes the first task off the queue. If the runner has gone, the others go back to wait. */
static struct task *end_first(struct shift *shift, bool keeps_files)
{
    struct task *task = shift->queue[0];
    const struct app *app = shift->collector.app;

    for (int i = 0; !keeps_files && i < app->output_count; i++)
        unlink(outbox_output_path(task->project->folder.text, task->report.task,
                                  app->buffers[app->outputs[i]].name)
                   .text);
    collector_free(&shift->collector);
    for (int i = 1; i < shift->queued; i++)
        shift->queue[i - 1] = shift->queue[i];
    shift->queued--;
    while (!shift->runner.pid && shift->queued > 0)
        task_pass_on(shift->queue[--shift->queued], STAGE_READY);
    begin_first(shift);
    return task;
}

static void handle_queue_failure(struct task *task, const struct error *failure)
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

static bool send_to_runner(struct shift *shift, const struct task *task, struct error *err)
{
    const struct file_locator files = cache_locator(task->project->folder.text);
    const struct manifest *manifest = task->bundle->manifest;

    if (!fits_runner(shift, task)) {
        runner_stop(&shift->runner);
        if (!runner_start(&shift->runner, &shift->station->options, manifest, &files, err))
            return false;
        if (!hash_equal(&shift->bundle_id, &task->bundle_id))
            log_line("%s: running %s (bundle %s) on %s.", task->project->membership.name,
                     manifest->app.name, hash_brief(&manifest->id).text,
                     shift->station->options.device.model);
        shift->project = task->project;
        shift->bundle_id = task->bundle_id;
    }
    return outbox_prepare(task->project->folder.text, err) &&
           runner_queue(&shift->runner, &manifest->app, task->unit, &files, err);
}

/* This and await_runner are called with the lock, and let go of it while they wait. */
static void enqueue(struct shift *shift, struct task *task)
{
    struct agent *agent = shift->station->agent;
    struct error err;
    /* The owner may have changed their mind since the task came. */
    bool ok = project_may_use(task->project, shift->station) ||
              error_set(&err, ERR_FORBIDDEN, "the CPU is no longer allowed");

    agent_unlock(agent);
    ok = ok && send_to_runner(shift, task, &err);
    agent_lock(agent);
    if (!ok) {
        handle_queue_failure(task, &err);
        return;
    }
    shift->queue[shift->queued++] = task;
    if (shift->queued == 1)
        begin_first(shift);
}

static bool make_report(struct collector *collector, const struct task *task, int64_t run_ms,
                        struct report *report, struct error *err)
{
    const struct manifest *manifest = task->bundle->manifest;
    const struct app *app = &manifest->app;
    struct output outputs[APP_MAX_OUTPUTS];

    if (!collector_finish(collector, err) ||
        !outputs_unpack(app, collector->packed.bytes, collector->packed.size, outputs, err))
        return false;
    *report = (struct report){task->report.task, OUTCOME_DONE,
                              unit_digest(app, &manifest->id, task->unit), run_ms,
                              .outputs = json_object()};
    for (int i = 0; i < app->output_count; i++)
        json_object_set_new(report->outputs, app->buffers[app->outputs[i]].name,
                            output_to_json(&outputs[i]));
    return true;
}

static bool take_event(struct shift *shift, struct runner_event *event, struct report *report,
                       struct error *err)
{
    if (!runner_next(&shift->runner, shift->station->wake.fd, event, err))
        return false;
    if (event->kind == RUNNER_WOKEN)
        wake_await(&shift->station->wake, 0);
    if ((event->kind != RUNNER_DATA ||
         collector_add(&shift->collector, event->bytes, event->size, err)) &&
        (event->kind != RUNNER_DONE ||
         make_report(&shift->collector, shift->queue[0], event->run_ms, report, err)))
        return true;
    runner_stop(&shift->runner);
    return false;
}

static void await_runner(struct shift *shift)
{
    struct station *station = shift->station;
    struct runner_event event;
    struct report report = {0};
    struct error err;

    agent_unlock(station->agent);
    const bool ok = take_event(shift, &event, &report, &err);
    agent_lock(station->agent);
    if (!ok) {
        /* A crash may be this device's doing after all, and it must not race through a batch. */
        if (err.code == ERR_UNIT && !shift->runner.pid)
            station_refuse(station, &shift->bundle_id, BACKOFF_LONGEST_MS);
        task_fail(end_first(shift, false), &err);
    } else if (event.kind == RUNNER_PROGRESS) {
        station->fraction = event.fraction;
    } else if (event.kind == RUNNER_DONE) {
        struct task *task = end_first(shift, true);

        task->report = report;
        station_forgive(station, &task->bundle_id);
        task_pass_on(task, STAGE_UNSAVED);
    }
}

static void await_task(struct shift *shift)
{
    agent_unlock(shift->station->agent);
    if (!wake_await(&shift->station->wake, shift->runner.pid ? IDLE_RUNNER_MS : -1))
        runner_stop(&shift->runner);
    agent_lock(shift->station->agent);
}

/* A launch cannot be interrupted, so the runner goes with the task. */
static void abandon_first(struct shift *shift)
{
    agent_unlock(shift->station->agent);
    runner_stop(&shift->runner);
    agent_lock(shift->station->agent);
    if (shift->queued)
        task_pass_on(end_first(shift, false), STAGE_READY);
}

static void *work(void *context)
{
    struct shift *shift = memory_new(1, sizeof *shift);
    struct task *task;

    shift->station = context;
    struct agent *agent = shift->station->agent;
    agent_lock(agent);
    while (!agent->is_stopping) {
        if (shift->queued &&
            (shift->queue[0]->is_cancelled || !project_may_use(shift->project, shift->station)))
            abandon_first(shift);
        else if ((task = take_next(shift)))
            enqueue(shift, task);
        else if (shift->queued)
            await_runner(shift);
        else
            await_task(shift);
    }
    abandon_first(shift);
    agent_unlock(agent);
    free(shift);
    return NULL;
}

void station_start(struct station *station)
{
    station->thread = thread_start(work, station);
}

void station_stop(struct station *station)
{
    wake_up(&station->wake);
    pthread_join(station->thread, NULL);
}
