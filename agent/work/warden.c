#include "agent/work/warden.h"

#include <errno.h>
#include <signal.h>
#include <string.h>

#include "agent/idle/terminals.h"
#include "agent/work/task.h"
#include "agent/work/threads.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/program_client.h"

/* Two slices take 20 ms. A longer launch is not waited for: the owner comes first. */
#define OWNER_GRACE_MS 60
/* Where nobody is waiting for the device, or the runner has only idle priority. */
#define PATIENT_GRACE_MS 2000
#define SLOWEST_SAVE_BYTES_PER_MS 100000
/* The driver copies about a gigabyte a second out of a program that it pauses. */
#define PROGRAM_GRACE_MS 5000
#define SLOWEST_PAUSE_BYTES_PER_MS 400000
#define EAGER_TICK_MS 25
#define IDLE_TICK_MS 1000

bool warden_admits(const struct station *station)
{
    return !station->verdict ||
           (station->verdict == &station->findings[SOURCE_HEALTH] && station->sample.is_present);
}

static void kill_runner(struct station *station)
{
    if (station->runner && station->leaving != LEAVING_KILLED) {
        if (station->has_program)
            program_kill(station->runner);
        else
            runner_signal(station->runner, SIGKILL);
        station->leaving = LEAVING_KILLED;
        wake_up(&station->wake);
    }
}

static int64_t grace_ms(const struct station *station, bool is_for_owner)
{
    const struct device_sample *sample = &station->sample;

    if (sample->device.kind != DEVICE_CUDA)
        return PATIENT_GRACE_MS;
    if (!station->has_program)
        return is_for_owner ? OWNER_GRACE_MS : PATIENT_GRACE_MS;
    return PROGRAM_GRACE_MS +
           (sample->is_watched ? sample->use.own_bytes : sample->device.memory_bytes) /
               SLOWEST_PAUSE_BYTES_PER_MS;
}

void warden_ask_to_leave(struct station *station, bool is_for_owner)
{
    const int64_t kill_at_ms = clock_monotonic_ms() + grace_ms(station, is_for_owner);

    if (!station->runner || station->leaving > LEAVING_ASKED ||
        (station->leaving == LEAVING_ASKED && station->kill_at_ms <= kill_at_ms))
        return;
    if (station->has_program)
        wake_up(&station->wake);
    else
        runner_signal(station->runner, SIGTERM);
    station->leaving = LEAVING_ASKED;
    station->kill_at_ms = kill_at_ms;
    wake_up(&station->agent->warden_wake);
}

void warden_note_halt(struct station *station, int64_t saving_bytes)
{
    if (station->leaving != LEAVING_ASKED)
        return;
    station->leaving = LEAVING_SAVING;
    station->kill_at_ms =
        clock_monotonic_ms() + PATIENT_GRACE_MS + saving_bytes / SLOWEST_SAVE_BYTES_PER_MS;
}

static const struct finding *verdict_for(const struct station *station)
{
    const struct finding *own = finding_first_block(station->findings, SOURCE_HEALTH);
    const struct finding *host = finding_first_block(station->agent->findings, HOST_SOURCES);

    if (own && (!host || own->state == FINDING_URGENT || own == &station->findings[SOURCE_PAUSE]))
        return own;
    return host ? host : finding_first_block(&station->findings[SOURCE_HEALTH], 1);
}

static void enforce(struct station *station, int64_t now_ms)
{
    if (station->verdict && station->verdict->state == FINDING_URGENT)
        kill_runner(station);
    else if (!warden_admits(station))
        warden_ask_to_leave(station, true);
    if (station->leaving != LEAVING_NOT && now_ms >= station->kill_at_ms)
        kill_runner(station);
}

static void announce(struct station *station, const struct finding *before, int64_t now_ms)
{
    const struct word title = station_title(station);

    wake_up(&station->wake);
    wake_up(&station->lookout_wake);
    agent_notify(station->agent);
    if (!before)
        station->blocked_ms = now_ms;
    if (station->verdict && (!before || station->verdict->needs_fixing))
        log_line("%s is not computing: %s.", title.text, station->verdict->text);
    else if (!station->verdict)
        log_line("%s is free to compute.", title.text);
}

static void return_unstarted(struct station *station)
{
    for (struct task *task = station->agent->tasks, *next; task; task = next) {
        next = task->next;
        if (task->station == station && task->stage <= STAGE_READY &&
            task->progress.saved_ms < LEAST_WORK_MS && !task->is_cancelled &&
            (!task->is_taken || task->courier)) {
            task->project->must_sync = true;
            task_cancel(task);
        }
    }
}

static bool has_exclusive_task(const struct station *station)
{
    for (const struct task *task = station->agent->tasks; task; task = task->next)
        if (task->station == station && task->stage == STAGE_READY && task_is_exclusive(task))
            return true;
    return false;
}

static void review_station(struct station *station, int64_t now_ms)
{
    const struct agent *agent = station->agent;
    const struct finding *before = station->verdict;

    if (station->must_be_alone && !has_exclusive_task(station)) {
        station->must_be_alone = false;
        wake_up(&station->lookout_wake);
    }
    station->sample.pause_left_ms =
        agent->is_suspended
            ? PAUSE_ENDLESS
            : pauses_left_ms(&agent->pauses, station->sample.device.id, clock_boot_ms());
    device_policy_judge(station->findings, &agent->settings, station_is_always(station),
                        &station->sample, now_ms);
    station->verdict = verdict_for(station);
    enforce(station, now_ms);
    if (station->verdict != before)
        announce(station, before, now_ms);
    if (station->verdict &&
        now_ms - station->blocked_ms >= 1000 * agent->settings.return_after_seconds)
        return_unstarted(station);
}

void warden_review(struct agent *agent)
{
    bool has_runner = false;

    agent->host.now_ms = clock_monotonic_ms();
    desktops_prune(&agent->host.desktops, &agent->host.logind, agent->host.now_ms);
    host_policy_judge(agent->findings, &agent->settings, &agent->host);
    for (int i = 0; i < agent->station_count; i++) {
        review_station(&agent->stations[i], agent->host.now_ms);
        has_runner |= agent->stations[i].runner != NULL;
    }
    if (agent->logind && agent->host.logind.is_sleeping &&
        (!has_runner || !agent->settings.watch_logins))
        logind_allow_sleep(agent->logind);
}

bool warden_clear_way(struct station *station, const struct task *task)
{
    if (station->must_be_alone || !task_is_exclusive(task))
        return false;
    /* With --always, nothing has been looking at who else is there. */
    if (station_is_always(station))
        station->sample.use.sampled_ms = 0;
    station->must_be_alone = true;
    wake_up(&station->lookout_wake);
    warden_review(station->agent);
    return true;
}

void warden_hear_logind(void *context, const struct logind_view *view)
{
    struct agent *agent = context;

    agent_lock(agent);
    agent->host.logind = *view;
    agent->host.has_logind_view = true;
    warden_review(agent);
    agent_unlock(agent);
}

static int64_t next_tick_ms(const struct agent *agent)
{
    const bool reads_terminals = !agent->host.is_always && agent->settings.watch_terminals;
    int64_t tick_ms = agent->project_count ? agent->host.now_ms + IDLE_TICK_MS : INT64_MAX;

    for (const struct station *station = agent->stations;
         station < agent->stations + agent->station_count; station++) {
        if (station->runner && reads_terminals)
            tick_ms = LESSER(tick_ms, agent->host.now_ms + EAGER_TICK_MS);
        if (station->leaving == LEAVING_ASKED || station->leaving == LEAVING_SAVING)
            tick_ms = LESSER(tick_ms, station->kill_at_ms);
    }
    return tick_ms;
}

static void notice_dead_reporters(struct desktops *desktops)
{
    for (struct desktop *at = desktops->list; at < desktops->list + desktops->count; at++)
        if (at->pid && kill(at->pid, 0) != 0 && errno == ESRCH)
            desktop_fall_silent(at, clock_monotonic_ms());
}

/* Terminals are read here, not by the surveyor: that is quick, and a key must not wait. */
void *warden_guard(void *context)
{
    struct agent *agent = context;
    struct terminal_news *news = &agent->host.terminals;
    struct terminals terminals = {0};

    agent_lock(agent);
    while (!agent->is_quiet) {
        if (!agent->host.is_always) {
            agent_unlock(agent);
            terminals_look(&terminals, machine_root(), clock_monotonic_ms(), clock_wall_ms());
            agent_lock(agent);
            *news = (struct terminal_news){terminals.count, .input_ms = terminals.input_ms};
            memcpy(news->name, terminals.name, sizeof news->name);
        }
        notice_dead_reporters(&agent->host.desktops);
        warden_review(agent);
        agent_doze(agent, &agent->warden_wake, next_tick_ms(agent));
    }
    agent_unlock(agent);
    terminals_free(&terminals);
    return NULL;
}
