/* Which task a station runs next, and in what kind of runner.
 *
 * A runner for units side by side is slower to give its memory back, by some 2 ms a lane. So a
 * bundle begins in a runner with one lane, and gets more only once its units are seen to be small.
 * All lanes together then keep to a quarter of the memory. */
#include "agent/work/guard.h"
#include "agent/work/shift.h"
#include "agent/work/turns.h"

static const struct project *running_project(const struct shift *shift)
{
    const struct agent *agent = shift->station->agent;

    for (int i = 0; i < agent->project_count; i++)
        if (text_equal(agent->projects[i]->membership.id, shift->project_id))
            return agent->projects[i];
    return NULL;
}

static int64_t free_bytes(const struct station *station)
{
    return device_policy_free_bytes(&station->agent->settings, &station->sample);
}

/* A task that has begun waits for memory that others hold. Any other goes back at once. */
static bool may_keep(const struct task *task, struct error *err)
{
    const struct station *station = task->station;
    const int64_t room_bytes =
        task->progress.saved_ms
            ? device_policy_most_bytes(&station->agent->settings, &station->sample.device)
            : free_bytes(station);

    if (!project_may_use(task->project, station))
        return error_set(err, ERR_FORBIDDEN, "the CPU is no longer allowed");
    if (task->bundle->manifest->program && !task->project->membership.allows_programs)
        return error_set(err, ERR_FORBIDDEN, "programs are no longer allowed");
    return task->unit->memory_bytes <= room_bytes ||
           error_set(err, ERR_INVALID, "it needs %s, but %s offers %s",
                     word_bytes(task->unit->memory_bytes).text, station->sample.device.model,
                     word_bytes(room_bytes).text);
}

struct task *choice_next(struct shift *shift)
{
    struct station *station = shift->station;
    const struct project *running = running_project(shift);
    struct task *best = NULL;
    struct error err;
    const bool lacked_memory = station->lacks_memory;

    for (int i = 0; i < station->agent->project_count; i++)
        guard_check_time(station->agent->projects[i]);
    station->lacks_memory = false;
    for (struct task *task = station->agent->tasks, *next; task; task = next) {
        next = task->next;
        if (task->station != station || task->stage != STAGE_READY || task->is_taken ||
            (best && (task->project == best->project ||
                      !turns_prefer(task->project, best->project, station, running))))
            continue;
        if (!may_keep(task, &err))
            task_fail(task, &err);
        else if (task->unit->memory_bytes > free_bytes(station))
            station->lacks_memory = true;
        else
            best = task;
        if (best && (station->agent->project_count == 1 || best->is_run))
            break;
    }
    if (station->lacks_memory && !lacked_memory) {
        station_note_problem(station, "a task is waiting for memory that other programs hold");
        wake_up(&station->lookout_wake);
    }
    return best;
}

static int lanes_for(const struct station *station, int64_t largest_bytes)
{
    const struct agent_settings *settings = &station->agent->settings;
    const int64_t fitting =
        free_bytes(station) / RUNNER_SHARED_MEMORY_PARTS / GREATER(largest_bytes, 1);
    const int64_t allowed = agent_settings_limits(settings, station->sample.device.id)->max_streams;

    return (int)GREATER(LESSER(LESSER(fitting, allowed), station->sharing.room), 1);
}

struct runner_options choice_options(const struct shift *shift, const struct task *task)
{
    const struct station *station = shift->station;
    const struct sharing *sharing = &station->sharing;
    struct runner_options options = {station->sample.device,
                                     agent_cpu_threads(station->agent),
                                     1,
                                     1,
                                     station->agent->settings.accept_weak_confinement,
                                     station->must_test,
                                     .is_guest = true};

    options.device.memory_bytes = free_bytes(station);
    if (task && hash_equal(&task->bundle_id, &sharing->bundle_id) && !task->history.runs_alone) {
        options.lanes =
            lanes_for(station, GREATER(sharing->largest_bytes, task->unit->memory_bytes));
        options.width = GREATER(sharing->width, 1);
    }
    return options;
}

bool choice_fits_runner(const struct shift *shift, const struct task *task)
{
    const struct runner_options *options = &shift->options;

    return text_equal(shift->project_id, task->project->membership.id) &&
           hash_equal(&shift->bundle_id, &task->bundle_id) &&
           task->unit->memory_bytes <=
               runner_lane_bytes(options->device.memory_bytes, options->lanes);
}

static bool breaks_limits(const struct shift *shift)
{
    const struct station *station = shift->station;
    const struct agent_settings *settings = &station->agent->settings;
    const struct runner_options *options = &shift->options;

    if (options->device.kind == DEVICE_CPU)
        return options->cpu_threads != agent_cpu_threads(station->agent);
    return options->lanes > agent_settings_limits(settings, options->device.id)->max_streams ||
           options->device.memory_bytes >
               device_policy_most_bytes(settings, &station->sample.device) ||
           options->accepts_weak_confinement > settings->accept_weak_confinement;
}

bool choice_outgrew_runner(const struct shift *shift, const struct task *next)
{
    /* With one more unit than it has lanes for, another runner would not repay its start. */
    const struct task *last = shift->queued ? shift->queue[shift->queued - 1] : NULL;
    const bool has_backlog = last && shift->queued > shift->options.lanes &&
                             (next || last->estimate_ms == 0 || last->estimate_ms > 2000);

    for (int i = 0; i < shift->queued; i++)
        if (shift->queue[i]->is_cancelled ||
            !project_may_use(shift->queue[i]->project, shift->station))
            return true;
    return breaks_limits(shift) || (next && next->is_run) ||
           (has_backlog && choice_options(shift, last).lanes >= 2 * shift->options.lanes);
}

int choice_lanes_wanted(const struct station *station)
{
    const struct sharing *sharing = &station->sharing;

    return station->runner
               ? LESSER(lanes_for(station, sharing->largest_bytes), 2 * GREATER(sharing->width, 1))
               : 1;
}
