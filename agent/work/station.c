/* The thread that keeps one device busy, for as long as the warden lets it. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "agent/os/store.h"
#include "agent/work/cache.h"
#include "agent/work/outbox.h"
#include "agent/work/shift.h"
#include "agent/work/threads.h"
#include "agent/work/turns.h"
#include "agent/work/warden.h"
#include "common/clock.h"
#include "common/log.h"

/* A runner takes a quarter of a second to start, but holds half a GiB of the GPU. */
#define IDLE_RUNNER_MS 10000
/* A runner sends four pulses a second. */
#define LEAST_SILENCE_MS 2000
#define MOST_SILENCE_MS 30000

static int64_t launch_limit_ms(const struct station *station)
{
    return device_policy_launch_ms(&station->agent->settings, &station->sample.device,
                                   host_policy_sees_desktop(&station->agent->host));
}

static int64_t silence_limit_ms(const struct shift *shift)
{
    const int64_t limit_ms = launch_limit_ms(shift->station) + LEAST_SILENCE_MS;

    return shift->phase == PHASE_STARTING ? RUNNER_START_MS : LESSER(limit_ms, MOST_SILENCE_MS);
}

/* `task` is NULL where the runner is only to test the device. */
static void start_runner(struct shift *shift, struct task *task)
{
    struct station *station = shift->station;
    struct error err;

    shift->options = choice_options(shift, task);
    shift->phase = PHASE_STARTING;
    shift->width = LESSER(shift->options.width, shift->options.lanes);
    shift->percent = 100;
    shift->slept_ms = clock_slept_ms();
    if (task)
        queue_add(shift, task);
    gpu_use_expect_runner(&station->sample.use, 0);
    agent_unlock(station->agent);
    const bool ok = runner_start(&shift->runner, &shift->options, &err);
    agent_lock(station->agent);
    if (!ok) {
        ending_after_mishap(shift, MISHAP_HOST, &err);
        return;
    }
    station->runner = &shift->runner;
    station->runner_pid = shift->runner.pid;
    gpu_use_expect_runner(&station->sample.use, shift->runner.pid);
    shift->heard_ms = shift->busy_ms = clock_monotonic_ms();
    wake_up(&station->lookout_wake);
    wake_up(&station->agent->warden_wake);
    warden_review(station->agent);
}

static void await_start(struct shift *shift)
{
    struct station *station = shift->station;
    struct agent *agent = station->agent;
    const bool tests = station->sample.trouble[0] != '\0';
    struct task *task = station->verdict ? NULL : choice_next(shift);

    if (task && warden_clear_way(station, task))
        return;
    const int64_t due_ms = !warden_admits(station) ? INT64_MAX
                           : tests                 ? station->trouble_backoff.until_ms
                           : task                  ? shift->backoff.until_ms
                                                   : INT64_MAX;
    const bool wants_device = due_ms <= clock_monotonic_ms();

    if (station_awaits_watch(station, wants_device) || !wants_device)
        agent_doze(agent, &station->wake, wants_device ? INT64_MAX : due_ms);
    else if (task && task->bundle->manifest->program)
        hosting_work(shift, task);
    else
        start_runner(shift, task);
}

static void load_bundle(struct shift *shift)
{
    struct station *station = shift->station;
    struct task *task = shift->queue[0];
    const struct manifest *manifest = task->bundle->manifest;
    const struct file_locator files = cache_locator(task->project->folder.text);
    struct error err;

    if (!hash_equal(&shift->bundle_id, &task->bundle_id))
        log_line("%s: running %s (bundle %s) on %s.", task->project->membership.name,
                 manifest->app.name, hash_brief(&manifest->id).text, station_title(station).text);
    memcpy(shift->project_id, task->project->membership.id, sizeof shift->project_id);
    shift->bundle_id = task->bundle_id;
    shift->phase = PHASE_LOADING;
    agent_unlock(station->agent);
    const bool ok = outbox_prepare(task->project->folder.text, &err) &&
                    runner_load(&shift->runner, manifest, shift->options.device.kind, &files, &err);
    agent_lock(station->agent);
    shift->heard_ms = clock_monotonic_ms();
    if (!ok)
        queue_reject(shift, task, &err);
    if (!ok && station->runner)
        ending_part(shift);
}

static void take_greeting(struct shift *shift)
{
    struct station *station = shift->station;

    gpu_use_note_context(&station->sample.use, clock_monotonic_ms());
    station->must_test = false;
    station->trouble_backoff = (struct backoff){0};
    if (station->sample.is_present)
        station->sample.trouble[0] = '\0';
    warden_review(station->agent);
    if (shift->queued && !shift->queue[0]->is_cancelled)
        load_bundle(shift);
    else
        ending_part(shift);
}

static void keep_pace(struct shift *shift)
{
    const int percent =
        device_policy_percent(&shift->station->agent->settings, &shift->station->sample);

    if (percent != shift->percent && runner_is_listening(&shift->runner)) {
        runner_pace(&shift->runner, percent);
        shift->percent = percent;
    }
}

static void note_progress(struct shift *shift, struct task *task, double fraction)
{
    int half;

    task->progress.began_ms = task->progress.began_ms ? task->progress.began_ms : shift->heard_ms;
    task->progress.fraction = fraction;
    if (fraction < task->progress.began_fraction && task->progress.store.half_bytes &&
        store_latest(&task->progress.store, &half).run_ms < task->progress.saved_ms)
        queue_note_fresh_start(shift, task);
    if (fraction > task->progress.began_fraction && !shift->cannot_write)
        shift->backoff = (struct backoff){0};
    if (task->history.runs_alone)
        blame_note_progress(&task->history, store_latest(&task->progress.store, &half).run_ms);
}

/* Only the end of a slice counts as progress, so a hung launch cannot look busy. */
static bool check_pulse(const struct shift *shift, const struct job_pulse *pulse,
                        enum mishap_kind *kind, struct error *err)
{
    const int64_t limit_ms = launch_limit_ms(shift->station);

    if (pulse->launch_ms > limit_ms) {
        *kind = limit_ms >= LAUNCH_ENDLESS_MS ? MISHAP_ENDLESS : MISHAP_TOO_LONG;
        return error_set(err, ERR_SYSTEM,
                         "a launch ran for longer than %s, which is this host's max_launch_ms",
                         word_duration(limit_ms).text);
    }
    *kind = MISHAP_HOST;
    return pulse->quiet_ms <= GREATER(limit_ms, LAUNCH_ENDLESS_MS) * 100 / shift->percent ||
           error_set(err, ERR_SYSTEM, "it has got nowhere for %s",
                     word_duration(pulse->quiet_ms).text);
}

static void take_pulse(struct shift *shift, const struct runner_event *event)
{
    struct station *station = shift->station;
    enum mishap_kind kind;
    struct error err;

    shift->width = event->width;
    if (event->room && shift->phase == PHASE_SERVING) {
        station->sharing.room = event->room;
        station->sharing.width = shift->options.lanes > 1 ? event->width : station->sharing.width;
    }
    if (station->running)
        station->running_count = GREATER(LESSER(event->pulse_count, shift->queued), 1);
    for (int i = 0; i < event->pulse_count; i++) {
        struct task *task = queue_find(shift, event->pulses[i].job);

        if (task)
            note_progress(shift, task, event->pulses[i].fraction);
        if (!check_pulse(shift, &event->pulses[i], &kind, &err)) {
            ending_after_mishap(shift, kind, &err);
            return;
        }
    }
    if (shift->queued)
        agent_notify(station->agent);
}

static void take_halt(struct shift *shift)
{
    int64_t saving_bytes = 0;

    for (int i = 0; i < shift->queued; i++)
        saving_bytes += shift->queue[i]->unit->memory_bytes + shift->variable_bytes;
    warden_note_halt(shift->station, saving_bytes);
}

static bool is_in_turn(const struct shift *shift, const struct runner_event *event)
{
    if (event->kind == RUNNER_CONFINED || shift->phase == PHASE_STARTING)
        return event->kind == RUNNER_CONFINED && shift->phase == PHASE_STARTING;
    if (event->kind == RUNNER_LOADED)
        return shift->phase == PHASE_LOADING;
    return event->kind == RUNNER_PULSE || event->kind >= RUNNER_HALTED ||
           (shift->phase == PHASE_SERVING &&
            (event->kind != RUNNER_FAILED || queue_find(shift, event->job)));
}

/* `err` holds a failed job's reason. */
static bool take_event(struct shift *shift, const struct runner_event *event, struct error *err)
{
    struct task *task = queue_find(shift, event->job);

    if (!is_in_turn(shift, event))
        return error_set(err, shift->runner.holds_app ? ERR_UNIT : ERR_SYSTEM,
                         "the runner sent something that it should not");
    switch (event->kind) {
    case RUNNER_CONFINED:
        take_greeting(shift);
        return true;
    case RUNNER_LOADED:
        shift->phase = PHASE_SERVING;
        shift->variable_bytes = event->variable_bytes;
        keep_pace(shift);
        if (shift->queue[0]->is_cancelled)
            ending_part(shift);
        else
            queue_send_last(shift);
        return true;
    case RUNNER_PULSE:
        take_pulse(shift, event);
        return true;
    case RUNNER_FAILED:
        queue_remove(shift, task);
        task_fail(task, err);
        return true;
    case RUNNER_HALTED:
        take_halt(shift);
        return true;
    case RUNNER_LEFT:
        if (!shift->station->leaving)
            return error_set(err, ERR_SYSTEM, "something else told the runner to stop");
        ending_part(shift);
        return true;
    default:
        return queue_take_output(shift, event, err);
    }
}

static void charge(struct shift *shift, int64_t now_ms)
{
    if (shift->queued && now_ms - shift->charged_ms >= RUNNER_PULSE_MS / 10) {
        turns_charge(shift->queue[0]->project, shift->station, now_ms - shift->charged_ms);
        shift->charged_ms = now_ms;
    }
}

static void await_runner(struct shift *shift)
{
    struct station *station = shift->station;
    const int64_t limit_ms = silence_limit_ms(shift);
    /* While it leaves it sends no pulse, and the warden keeps the time. Once killed it is not
     * waited for, since inside a stuck driver it cannot die: only what it has already sent is
     * taken. */
    const bool is_killed = station->leaving == LEAVING_KILLED;
    const int64_t until_ms = is_killed          ? 0
                             : station->leaving ? INT64_MAX
                                                : shift->heard_ms + limit_ms;
    struct runner_event event;
    struct error err;

    agent_unlock(station->agent);
    bool ok = runner_next(&shift->runner, station->wake.fd, until_ms, &event, &err);
    const bool is_woken = ok && event.kind == RUNNER_QUIET && wake_await(&station->wake, 0);
    agent_lock(station->agent);
    charge(shift, clock_monotonic_ms());
    /* A GPU's memory may not have lived through the sleep, so nothing since then is believed. */
    if (ending_has_slept(shift) && station->sample.device.kind == DEVICE_CUDA) {
        ok = error_set(&err, ERR_SYSTEM, "the machine has slept");
    } else if (ok && event.kind != RUNNER_QUIET) {
        shift->heard_ms = clock_monotonic_ms();
        ok = take_event(shift, &event, &err);
    } else if (ok && !is_woken) {
        ok = error_set(&err, ERR_SYSTEM, "the runner has not answered for %s",
                       word_duration(limit_ms).text);
    }
    if (!ok)
        ending_after_mishap(shift, err.code == ERR_UNIT ? MISHAP_FAULT : MISHAP_HOST, &err);
}

static bool has_room_for(const struct shift *shift, const struct task *task)
{
    return shift->queued == 0 ||
           (shift->queued < 2 * shift->width && !task->history.runs_alone &&
            !shift->queue[0]->history.runs_alone &&
            (task->progress.store.half_bytes ||
             store_has_room(checkpoint_half_bytes(task->bundle->manifest, task->unit,
                                                  shift->variable_bytes))));
}

/* Returns whether it has done something, after which it should be called again. */
static bool steer(struct shift *shift)
{
    struct station *station = shift->station;

    if (station->agent->is_stopping)
        warden_ask_to_leave(station, false);
    if (station->leaving || shift->phase != PHASE_SERVING)
        return false;
    keep_pace(shift);
    struct task *task = choice_next(shift);
    const bool fits = task && choice_fits_runner(shift, task);
    if (choice_outgrew_runner(shift, task) ||
        (shift->queued == 0 &&
         (task ? !fits : clock_monotonic_ms() - shift->busy_ms > IDLE_RUNNER_MS))) {
        warden_ask_to_leave(station, false);
        return false;
    }
    if (!fits || !has_room_for(shift, task) || !runner_is_listening(&shift->runner))
        return false;
    queue_add(shift, task);
    queue_send_last(shift);
    return true;
}

void *station_work(void *context)
{
    struct shift *shift = memory_new(1, sizeof *shift);
    struct station *station = shift->station = context;

    agent_lock(station->agent);
    while (station->runner || !station->agent->is_stopping) {
        if (!station->runner)
            await_start(shift);
        else if (!steer(shift))
            await_runner(shift);
    }
    agent_unlock(station->agent);
    free(shift);
    return NULL;
}
