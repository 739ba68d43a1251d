/* A station's thread while it has a program: from its start, through any pauses, to its report.
 *
 * A program that is paused is off the device, so the station then has no runner, as the other
 * threads see it. One that cannot be paused in time, or must make room at once, is killed, and its
 * task begins again at no cost to the unit. */
#include <stdlib.h>

#include "agent/os/family.h"
#include "agent/os/usage.h"
#include "agent/work/cache.h"
#include "agent/work/live.h"
#include "agent/work/outbox.h"
#include "agent/work/shift.h"
#include "agent/work/terms.h"
#include "agent/work/turns.h"
#include "agent/work/warden.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/program_attempt.h"

#define LOOK_EVERY_MS 250
#define COUNT_CPU_EVERY_MS 500
#define LEAVING_LOOK_MS 20
/* A pause takes seconds, so a device that may work only part of the time does so in long turns. */
#define PACE_PERIOD_MS 30000

enum stay {
    STAY_RUNNING,
    STAY_PAUSING,
    STAY_STOPPED, /* NVML may still list it */
    STAY_PAUSED,
};

struct hosting {
    struct shift *shift;
    struct station *station;
    struct task *task;
    struct runner runner;
    struct program_attempt attempt;
    struct program_event event;
    enum stay stay;
    int64_t turn_began_ms, ran_ms, charged_ms, rest_until_ms;
    int64_t cpu_ms, own_cpu_ms, counted_ms; /* the program's and the agent's, as of that time */
    int64_t held_bytes; /* of the GPU, when it was paused; 0 if that was not seen */
    bool is_resting;    /* for the device's pace alone */
};

static int percent_of(const struct station *station)
{
    return device_policy_percent(&station->agent->settings, &station->sample);
}

static void take_device(struct hosting *hosting)
{
    struct station *station = hosting->station;

    station->runner = &hosting->runner;
    station->runner_pid = hosting->runner.pid;
    station->has_program = true;
    station->running = hosting->task;
    station->running_count = 1;
    hosting->stay = STAY_RUNNING;
    hosting->is_resting = false;
    hosting->shift->slept_ms = clock_slept_ms();
    hosting->turn_began_ms = hosting->charged_ms = clock_monotonic_ms();
    wake_up(&station->lookout_wake);
    wake_up(&station->agent->warden_wake);
    warden_review(station->agent);
}

static void leave_device(struct hosting *hosting)
{
    struct station *station = hosting->station;

    hosting->ran_ms += clock_monotonic_ms() - hosting->turn_began_ms;
    station->running = NULL;
    station->running_count = 0;
    station->has_program = false;
    ending_note_exit(hosting->shift);
}

static bool is_unwanted(const struct hosting *hosting)
{
    const struct task *task = hosting->task;

    return task->is_cancelled || hosting->station->agent->is_stopping ||
           !task->project->membership.allows_programs ||
           !project_may_use(task->project, hosting->station);
}

/* A run goes ahead of a batch's program, which waits meanwhile. */
static struct task *run_to_let_by(const struct hosting *hosting)
{
    struct task *next =
        hosting->task->is_run || hosting->station->verdict ? NULL : choice_next(hosting->shift);

    return next && next->is_run && !task_is_exclusive(hosting->task) ? next : NULL;
}

static void consider_leaving(struct hosting *hosting, int64_t now_ms)
{
    const int percent = percent_of(hosting->station);

    hosting->is_resting =
        percent < 100 && now_ms - hosting->turn_began_ms >= PACE_PERIOD_MS * percent / 100;
    hosting->rest_until_ms =
        hosting->is_resting ? now_ms + PACE_PERIOD_MS * (100 - percent) / 100 : 0;
    if (hosting->is_resting || run_to_let_by(hosting))
        warden_ask_to_leave(hosting->station, false);
}

/* A program that finds no room on the GPU is lost, so it waits for the room that it had. */
static bool may_resume(struct hosting *hosting, int64_t now_ms)
{
    struct station *station = hosting->station;
    const bool is_due = !station->verdict && now_ms >= hosting->rest_until_ms;

    if (station_awaits_watch(station, is_due) || !is_due)
        return false;
    const int64_t free_bytes = station->sample.use.free_bytes;
    const bool has_room =
        !station->sample.is_watched || !free_bytes || free_bytes >= hosting->held_bytes;

    if (!has_room)
        station_note_problem(station,
                             "a paused program is waiting for memory that other programs hold");
    return has_room;
}

static void set_paused(struct hosting *hosting, bool is_paused)
{
    hosting->task->is_paused = is_paused;
    live_note_change(hosting->task);
}

/* Returns false if the program should be killed. */
static bool steer_paused(struct hosting *hosting, int64_t now_ms)
{
    struct station *station = hosting->station;

    if (!may_resume(hosting, now_ms))
        return hosting->ran_ms >= LEAST_WORK_MS || !station->verdict ||
               now_ms - station->blocked_ms < 1000 * station->agent->settings.return_after_seconds;
    struct task *run = run_to_let_by(hosting);
    if (run) {
        if (!warden_clear_way(station, run))
            hosting_work(hosting->shift, run);
        wake_up(&station->wake);
        return true;
    }
    gpu_use_expect_runner(&station->sample.use, 0);
    program_resume(&hosting->runner);
    take_device(hosting);
    set_paused(hosting, false);
    return true;
}

/* Likewise. */
static bool steer(struct hosting *hosting)
{
    struct station *station = hosting->station;
    const int64_t now_ms = clock_monotonic_ms();

    if (is_unwanted(hosting))
        return false;
    if (hosting->stay == STAY_PAUSED)
        return steer_paused(hosting, now_ms);
    turns_charge(hosting->task->project, station, now_ms - hosting->charged_ms);
    hosting->charged_ms = now_ms;
    if (hosting->stay == STAY_RUNNING && !station->leaving)
        consider_leaving(hosting, now_ms);
    if (station->leaving == LEAVING_KILLED ||
        (station->leaving && task_is_exclusive(hosting->task)))
        return false;
    if (hosting->stay == STAY_RUNNING && station->leaving) {
        hosting->held_bytes = station->sample.is_watched ? station->sample.use.own_bytes : 0;
        program_pause(&hosting->runner);
        hosting->stay = STAY_PAUSING;
    } else if (hosting->stay == STAY_STOPPED &&
               !(station->sample.is_watched && station->sample.use.own_bytes)) {
        leave_device(hosting);
        hosting->stay = STAY_PAUSED;
        set_paused(hosting, true);
    }
    return true;
}

/* Without the lock. */
static bool await_event(struct hosting *hosting, struct error *err)
{
    const struct wake *wake = &hosting->station->wake;
    struct program_event *event = &hosting->event;
    const int64_t until_ms =
        clock_monotonic_ms() + (hosting->stay == STAY_STOPPED ? LEAVING_LOOK_MS : LOOK_EVERY_MS);

    if (!program_next(&hosting->runner, wake->fd, until_ms, event, err))
        return false;
    if (event->kind == PROGRAM_NOTHING)
        wake_await(wake, 0);
    return attempt_take_event(&hosting->attempt, event, err);
}

static void take_event(struct hosting *hosting)
{
    const struct program_event *event = &hosting->event;

    if (event->kind == PROGRAM_STDOUT || event->kind == PROGRAM_STDERR)
        live_add(hosting->task, event->kind == PROGRAM_STDERR, event->bytes, event->size);
    else if (event->kind == PROGRAM_PAUSED && hosting->stay == STAY_PAUSING)
        hosting->stay = STAY_STOPPED;
    else if (event->kind == PROGRAM_RESUMED)
        gpu_use_note_context(&hosting->station->sample.use, clock_monotonic_ms());
}

/* Or else the idle policy would take the program's load on the CPU for the owner's. */
static void count_cpu(struct hosting *hosting)
{
    struct agent *agent = hosting->station->agent;

    if (agent->host.is_always || hosting->stay == STAY_PAUSED ||
        clock_monotonic_ms() - hosting->counted_ms < COUNT_CPU_EVERY_MS)
        return;
    agent_unlock(agent);
    const int64_t cpu_ms = family_cpu_ms(hosting->runner.pid);
    agent_lock(agent);
    agent->programs_cpu_ms += GREATER(cpu_ms - hosting->cpu_ms, 0);
    hosting->cpu_ms = GREATER(cpu_ms, hosting->cpu_ms);
    hosting->own_cpu_ms = usage_own_cpu_ms();
    hosting->counted_ms = clock_monotonic_ms();
}

/* A program that ended in good order has been reaped, and now shows in the agent's own time. */
static void discount_cpu(const struct hosting *hosting)
{
    const int64_t reaped_ms = usage_own_cpu_ms() - hosting->own_cpu_ms;

    hosting->station->agent->programs_cpu_ms -= LESSER(reaped_ms, hosting->cpu_ms);
}

/* Until the program has ended. ERR_GONE means that it was interrupted, and nothing is at fault. */
static bool follow(struct hosting *hosting, struct error *err)
{
    struct station *station = hosting->station;
    bool ok = true;

    while (ok && hosting->event.kind != PROGRAM_ENDED) {
        count_cpu(hosting);
        if (!steer(hosting))
            return error_set(err, hosting->is_resting ? ERR_SYSTEM : ERR_GONE,
                             "it could not be paused, and this device may not work all the time");
        agent_unlock(station->agent);
        ok = await_event(hosting, err);
        agent_lock(station->agent);
        /* A GPU's memory may not have lived through the sleep. */
        if (station->runner && station->sample.device.kind == DEVICE_CUDA &&
            ending_has_slept(hosting->shift))
            return error_set(err, ERR_GONE, "the machine has slept");
        if (ok)
            take_event(hosting);
    }
    if (ok && hosting->event.ending.how == PROGRAM_LOST)
        ok = error_set(err, ERR_SYSTEM, "%s", hosting->event.ending.message);
    if (!ok && err->code == ERR_SYSTEM && station->leaving && !hosting->is_resting)
        err->code = ERR_GONE;
    return ok;
}

/* Without the lock. */
static bool prepare(struct hosting *hosting, const struct device *device, struct error *err)
{
    const struct task *task = hosting->task;
    const char *folder = task->project->folder.text;
    struct error unused; /* the first output will meet the same trouble */

    hosting->attempt =
        (struct program_attempt){task->bundle->manifest,
                                 task->unit,
                                 cache_locator(folder),
                                 cache_locator(folder),
                                 true,
                                 .prefix = outbox_output_path(folder, task->report.task, "")};
    outbox_prepare(folder, &unused);
    return attempt_prepare(&hosting->attempt, device, err);
}

/* Likewise. */
static bool make_report(struct hosting *hosting, struct report *report, struct error *err)
{
    const struct program_ending *ending = &hosting->event.ending;
    struct text packed = {0};
    const bool ok = attempt_collect(&hosting->attempt, ending, &packed, err) &&
                    task_make_report(hosting->task, &packed, ending->run_ms, report, err);

    text_free(&packed);
    return ok;
}

static bool start(struct hosting *hosting, struct error *err)
{
    struct station *station = hosting->station;
    struct task *task = hosting->task;
    const struct device device = station->sample.device;

    agent_unlock(station->agent);
    bool ok = prepare(hosting, &device, err);
    agent_lock(station->agent);
    if (!ok)
        return false;
    task->must_rehash = false;
    if (station->verdict || is_unwanted(hosting))
        return error_set(err, ERR_GONE, "the device is no longer free");
    if (task_is_exclusive(task) && percent_of(station) < 100)
        return error_set(err, ERR_INVALID,
                         "it is to be timed, but %s may work only %d%% of the time", device.model,
                         percent_of(station));
    if (usage_sees_all_processes())
        gpu_use_note_shared_pids(&station->sample.use);
    gpu_use_expect_runner(&station->sample.use, 0);
    agent_unlock(station->agent);
    ok = program_start(&hosting->runner, &hosting->attempt.job, err);
    agent_lock(station->agent);
    if (!ok) {
        gpu_use_note_exit(&station->sample.use, clock_monotonic_ms());
        return false;
    }
    task->progress.began_ms = hosting->counted_ms = clock_monotonic_ms();
    live_begin_attempt(task);
    take_device(hosting);
    return true;
}

static void handle_failure(struct hosting *hosting, const struct error *failure)
{
    struct task *task = hosting->task;
    const bool is_mishap = failure->code == ERR_SYSTEM || failure->code == ERR_STORE;

    if (is_mishap) {
        log_line("%s was interrupted: %s", task_title(task).text, failure->message);
        hosting->shift->backoff = agent_back_off(hosting->shift->backoff, BACKOFF_LONGEST_MS);
    }
    if (failure->code == ERR_GONE ||
        (is_mishap &&
         blame_judge(&task->history, &(struct mishap){.kind = MISHAP_HOST}) == REMEDY_RESUME))
        task_pass_on(task, STAGE_READY);
    else
        task_reject(task, failure);
}

static void announce(struct shift *shift, const struct task *task)
{
    if (!hash_equal(&shift->program_id, &task->bundle_id))
        log_line("%s: running the program %s (bundle %s) on %s.", task->project->membership.name,
                 task->bundle->manifest->program->executable->name,
                 hash_brief(&task->bundle_id).text, station_title(shift->station).text);
    shift->program_id = task->bundle_id;
}

void hosting_work(struct shift *shift, struct task *task)
{
    struct hosting *hosting = memory_new(1, sizeof *hosting);
    struct station *station = hosting->station = shift->station;
    struct report report;
    struct error err;

    hosting->shift = shift;
    hosting->task = task;
    task->is_taken = true;
    announce(shift, task);
    bool ok = start(hosting, &err) && follow(hosting, &err);
    agent_unlock(station->agent);
    program_stop(&hosting->runner);
    agent_lock(station->agent);
    if (station->runner)
        leave_device(hosting);
    if (hosting->event.kind == PROGRAM_ENDED && terms_may_have_ended_it(station->agent))
        ok = error_set(&err, ERR_GONE, "the job is ending");
    discount_cpu(hosting);
    gpu_use_note_program_end(&station->sample.use);
    agent_unlock(station->agent);
    ok = ok && make_report(hosting, &report, &err);
    attempt_end(&hosting->attempt, ok);
    agent_lock(station->agent);
    task->progress.began_ms = 0;
    task->is_paused = false;
    if (ok) {
        task->report = report;
        shift->backoff = (struct backoff){0};
        station_forgive(station, &task->bundle_id);
        task_pass_on(task, STAGE_UNSAVED);
    } else {
        handle_failure(hosting, &err);
    }
    free(hosting);
}
