/* The end of a runner, and what then becomes of its tasks and of its device. */
#include "agent/work/shift.h"
#include "agent/work/warden.h"
#include "common/clock.h"
#include "common/log.h"

bool ending_has_slept(const struct shift *shift)
{
    return clock_slept_ms() - shift->slept_ms > CLOCK_LEAST_SLEEP_MS;
}

void ending_note_exit(struct shift *shift)
{
    struct station *station = shift->station;

    station->runner = NULL;
    station->runner_pid = 0;
    station->leaving = LEAVING_NOT;
    station->must_test |= ending_has_slept(shift);
    gpu_use_note_exit(&station->sample.use, clock_monotonic_ms());
    wake_up(&station->lookout_wake);
    wake_up(&station->agent->warden_wake);
    agent_notify(station->agent);
}

static void end_runner(struct shift *shift)
{
    agent_unlock(shift->station->agent);
    runner_stop(&shift->runner);
    agent_lock(shift->station->agent);
    ending_note_exit(shift);
}

static void park_all(struct shift *shift)
{
    while (shift->queued) {
        struct task *task = shift->queue[shift->queued - 1];

        queue_remove(shift, task);
        task_pass_on(task, STAGE_READY);
    }
}

void ending_part(struct shift *shift)
{
    end_runner(shift);
    park_all(shift);
}

/* No bundle has been near this runner, so the device alone is in question. */
static void doubt_device(struct station *station, const struct error *failure)
{
    struct agent *agent = station->agent;

    if (station->sample.is_present)
        text_copy_printable(station->sample.trouble, sizeof station->sample.trouble,
                            failure->message);
    for (struct task *task = agent->tasks; task; task = task->next)
        if (task->station == station)
            blame_excuse(&task->history);
    station->trouble_backoff = agent_back_off(station->trouble_backoff, BACKOFF_LONGEST_MS);
    agent->must_scout |= station->sample.device.kind == DEVICE_CUDA;
    wake_up(&agent->scout_wake);
    warden_review(agent);
}

static void clear_other_suspects(const struct station *station)
{
    for (struct task *task = station->agent->tasks; task; task = task->next)
        if (task->station == station && task->history.strikes == 0)
            task->history.runs_alone = false;
}

static void judge(struct shift *shift, struct task *task, struct mishap mishap,
                  const struct error *failure)
{
    struct error reason = *failure;

    mishap.was_restored = task->progress.was_restored;
    queue_remove(shift, task);
    mishap.saved_ms = task->progress.saved_ms;
    const enum remedy remedy = blame_judge(&task->history, &mishap);
    if (remedy == REMEDY_BEGIN_AGAIN)
        task_drop_checkpoints(task);
    if (remedy == REMEDY_RESUME || remedy == REMEDY_BEGIN_AGAIN) {
        task_pass_on(task, STAGE_READY);
        return;
    }
    clear_other_suspects(shift->station);
    /* It may be this device's doing after all, and then it must not race through a batch. */
    if (remedy == REMEDY_FAIL)
        station_refuse(shift->station, &task->bundle_id, BACKOFF_LONGEST_MS);
    reason.code = remedy == REMEDY_FAIL ? ERR_UNIT : ERR_SYSTEM;
    task_fail(task, &reason);
}

void ending_after_mishap(struct shift *shift, enum mishap_kind kind, const struct error *failure)
{
    struct station *station = shift->station;
    const bool is_excused = station->leaving != LEAVING_NOT || ending_has_slept(shift);
    /* Jobs begin in order, and the lanes at work have at most doubled since the last pulse. */
    const int suspects = LESSER(shift->queued, LESSER(shift->options.lanes, 2 * shift->width));

    end_runner(shift);
    if (!is_excused && shift->phase == PHASE_STARTING) {
        station->must_test = true;
        doubt_device(station, failure);
    } else if (!is_excused) {
        station->must_test = true;
        log_line("The runner on %s has ended: %s", station_title(station).text, failure->message);
        if (kind == MISHAP_HOST)
            shift->backoff = agent_back_off(shift->backoff, BACKOFF_LONGEST_MS);
        shift->cannot_write |= failure->code == ERR_STORE;
        if (failure->code == ERR_STORE)
            station_note_problem(station, failure->message);
        for (int i = suspects; failure->code != ERR_STORE && i-- > 0;)
            judge(shift, shift->queue[i], (struct mishap){kind, .was_alone = suspects == 1},
                  failure);
    }
    park_all(shift);
}
