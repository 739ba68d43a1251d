/* The tasks that a runner has: sending them with their checkpoints, and taking in their outputs. */
#include <unistd.h>

#include "agent/work/cache.h"
#include "agent/work/outbox.h"
#include "agent/work/shelf.h"
#include "agent/work/shift.h"
#include "common/clock.h"
#include "common/log.h"

static void show_running(struct shift *shift)
{
    struct station *station = shift->station;

    station->running = shift->queued && shift->phase == PHASE_SERVING ? shift->queue[0] : NULL;
    station->running_count =
        station->running ? LESSER(GREATER(station->running_count, 1), shift->queued) : 0;
}

void queue_add(struct shift *shift, struct task *task)
{
    struct sharing *sharing = &shift->station->sharing;

    if (!hash_equal(&sharing->bundle_id, &task->bundle_id))
        *sharing = (struct sharing){.bundle_id = task->bundle_id};
    sharing->largest_bytes = GREATER(sharing->largest_bytes, task->unit->memory_bytes);
    if (shift->queued == 0)
        shift->charged_ms = clock_monotonic_ms();
    task->is_taken = true;
    shift->queue[shift->queued++] = task;
}

struct task *queue_find(const struct shift *shift, int64_t job)
{
    for (int i = 0; i < shift->queued; i++)
        if (shift->queue[i]->report.task == job)
            return shift->queue[i];
    return NULL;
}

static void drop_outputs(struct shift *shift)
{
    const struct task *task = shift->collecting;
    const struct app *app = shift->collector.app;

    for (int i = 0; i < app->output_count; i++)
        store_discard_file(outbox_output_path(task->project->folder.text, task->report.task,
                                              app->buffers[app->outputs[i]].name)
                               .text);
    collector_free(&shift->collector);
    shift->collecting = NULL;
}

static void take_off(struct shift *shift, const struct task *task)
{
    int kept = 0;

    for (int i = 0; i < shift->queued; i++)
        if (shift->queue[i] != task)
            shift->queue[kept++] = shift->queue[i];
    shift->queued = kept;
    shift->busy_ms = clock_monotonic_ms();
    show_running(shift);
}

void queue_remove(struct shift *shift, struct task *task)
{
    struct progress *progress = &task->progress;
    int half;

    if (task == shift->collecting)
        drop_outputs(shift);
    take_off(shift, task);
    progress->began_ms = 0;
    progress->parked_ms = clock_monotonic_ms();
    if (!progress->store.half_bytes) {
        progress->fraction = progress->saved_ms ? progress->fraction : 0;
        return;
    }
    const struct checkpoint_mark mark = store_latest(&progress->store, &half);
    /* A runner may get somewhere and leave before its first pulse. */
    if (mark.run_ms > progress->saved_ms && !shift->cannot_write)
        shift->backoff = (struct backoff){0};
    progress->saved_ms = mark.run_ms;
    progress->fraction = mark.fraction;
    if (!mark.sequence)
        task_drop_checkpoints(task);
    else
        wake_up(&shift->station->agent->keeper_wake);
}

void queue_note_fresh_start(struct shift *shift, struct task *task)
{
    const char *why = "a task began again: its app keeps addresses in its state, or its setup does "
                      "not give the same every time";
    const struct store store = task->progress.store;

    if (station_note_problem(shift->station, why))
        log_line("%s: %s.", task_title(task).text, why);
    task->progress.store = (struct store){0};
    task_drop_checkpoints(task);
    task->progress.store = store;
    task->progress.shelved_at_ms = clock_monotonic_ms();
}

void queue_reject(struct shift *shift, struct task *task, const struct error *failure)
{
    /* Such as a lack of descriptors, which passes. */
    if (failure->code == ERR_SYSTEM) {
        ending_after_mishap(shift, MISHAP_HOST, failure);
        return;
    }
    queue_remove(shift, task);
    task_reject(task, failure);
}

/* A task with no store still runs, but starts again whenever it is interrupted. This fails only if
 * a checkpoint that may be whole cannot be read now. */
static bool give_store(struct shift *shift, struct task *task, struct error *err)
{
    struct agent *agent = shift->station->agent;
    struct progress *progress = &task->progress;
    const int64_t half_bytes =
        checkpoint_half_bytes(task->bundle->manifest, task->unit, shift->variable_bytes);
    const bool is_shelved = progress->shelved_bytes > 0;
    struct store store;

    if (progress->store.half_bytes == half_bytes)
        return true;
    store_destroy(&progress->store);
    if (!store_create(&store, half_bytes, err)) {
        if (is_shelved)
            return error_recode(err, ERR_SYSTEM) || error_prefix(err, "cannot take up checkpoints");
        error_record_prefix(err, "a task is running without checkpoints");
        if (station_note_problem(shift->station, err->message))
            log_line("%s: %s.", task->project->membership.name, err->message);
        return true;
    }
    agent_unlock(agent);
    const bool ok =
        !is_shelved || shelf_read(task->project->folder.text, task->report.task, &store, err);
    agent_lock(agent);
    if (!ok && err->code == ERR_SYSTEM) {
        store_destroy(&store);
        return error_prefix(err, "its checkpoint");
    }
    if (!ok) {
        log_line("%s begins again, without its checkpoint: %s.", task_title(task).text,
                 err->message);
        task_drop_checkpoints(task);
    }
    progress->store = store;
    progress->shelved_at_ms = clock_monotonic_ms();
    return true;
}

void queue_send_last(struct shift *shift)
{
    struct agent *agent = shift->station->agent;
    struct task *task = shift->queue[shift->queued - 1];
    const struct file_locator files = cache_locator(task->project->folder.text);
    struct error err;
    bool ok = give_store(shift, task, &err);
    const struct runner_job job = {task->report.task, &task->bundle->manifest->app, task->unit,
                                   task->progress.store};

    task->progress.was_restored = task->progress.saved_ms > 0;
    task->progress.began_fraction = task->progress.fraction;
    agent_unlock(agent);
    ok = ok && runner_queue(&shift->runner, &job, &files, &err);
    agent_lock(agent);
    if (!ok) {
        queue_reject(shift, task, &err);
        return;
    }
    task->must_rehash = false;
    show_running(shift);
}

static void finish(struct shift *shift, const struct report *report)
{
    struct task *task = shift->collecting;

    collector_free(&shift->collector);
    shift->collecting = NULL;
    shift->backoff = (struct backoff){0};
    shift->cannot_write = false;
    take_off(shift, task);
    store_destroy(&task->progress.store);
    task->report = *report;
    station_forgive(shift->station, &task->bundle_id);
    task_pass_on(task, STAGE_UNSAVED);
}

bool queue_take_output(struct shift *shift, const struct runner_event *event, struct error *err)
{
    struct agent *agent = shift->station->agent;
    const bool begins = event->kind == RUNNER_OUTPUTS;
    struct task *task = begins ? queue_find(shift, event->job) : shift->collecting;
    struct report report = {0};
    bool ok;

    if (task && begins && !shift->collecting) {
        shift->collecting = task;
        collector_start(&shift->collector, &task->bundle->manifest->app, task->unit,
                        outbox_output_path(task->project->folder.text, task->report.task, "").text);
        return true;
    }
    agent_unlock(agent);
    if (!task || begins)
        ok = runner_broke_protocol(&shift->runner, err);
    else if (event->kind == RUNNER_DATA)
        ok = collector_add(&shift->collector, event->bytes, event->size, err);
    else
        ok = collector_finish(&shift->collector, err) &&
             task_make_report(task, &shift->collector.packed, event->run_ms, &report, err);
    /* The runner is not at fault if the disk is, and the task loses nothing by waiting. */
    if (!ok && shift->runner.pid && err->code != ERR_UNIT)
        err->code = ERR_STORE;
    agent_lock(agent);
    if (ok && event->kind == RUNNER_DONE)
        finish(shift, &report);
    return ok;
}
