#include "agent/work/terms.h"

#include <signal.h>
#include <unistd.h>

#include "agent/work/guard.h"
#include "agent/work/task.h"
#include "common/clock.h"
#include "common/log.h"

/* Slurm and Kubernetes kill 30 seconds after SIGTERM. The last sync and the clearing up follow. */
#define DELIVERY_MS 20000
/* Computing stops this long before the time limit, or a tenth of it if that is less. A third of
 * that is kept for the last sync and the clearing up. */
#define RESERVE_MS 30000
#define LOOK_EVERY_MS 250
#define SIGNALS_APART_MS 250

struct terms terms_begin(int64_t limit_ms, int64_t workless_ms)
{
    const int64_t end_ms = clock_monotonic_ms() + limit_ms;
    const int64_t reserve_ms = LESSER(limit_ms / 10, RESERVE_MS);

    return (struct terms){limit_ms ? end_ms - reserve_ms : 0,
                          limit_ms ? end_ms - reserve_ms / 3 : 0, .workless_ms = workless_ms};
}

bool terms_are_set(const struct terms *terms)
{
    return terms->stop_at_ms || terms->workless_ms;
}

static bool is_limited(const struct station *station)
{
    return station->agent->terms.is_job && station->agent->terms.stop_at_ms;
}

static int64_t work_left_ms(const struct task *task, int64_t now_ms)
{
    const struct progress *progress = &task->progress;
    const double done = progress->fraction - progress->began_fraction;
    const double whole_ms = progress->began_ms && done > 0
                                ? (double)(now_ms - progress->began_ms) / done
                                : (double)task->estimate_ms;

    return (int64_t)LESSER(whole_ms * (1 - progress->fraction), (double)DURATION_MAX_MS);
}

static struct fit fit_of(const struct station *station)
{
    const int64_t now_ms = clock_monotonic_ms();
    struct fit fit = {station->agent->terms.stop_at_ms - now_ms, 0,
                      GREATER(station->running_count, 1)};

    for (const struct task *task = station->agent->tasks; task; task = task->next)
        if (task->station == station && task->stage <= STAGE_READY && !task->is_cancelled)
            fit.held_ms += work_left_ms(task, now_ms);
    return fit;
}

bool terms_leave_time(const struct station *station)
{
    if (!is_limited(station))
        return true;
    const struct fit fit = fit_of(station);
    return fit_admits(&fit, 0);
}

void terms_trim_wish(const struct station *station, struct device_request *wish)
{
    if (!is_limited(station))
        return;
    const struct fit fit = fit_of(station);
    wish->want_ms = LESSER(wish->want_ms, fit_want_ms(&fit, &station->lengths));
    for (int i = 0; i < FIT_BUNDLES && wish->refused_count < SYNC_MAX_REFUSED; i++) {
        const struct length *length = &station->lengths.list[i];

        if (length->task_ms && !fit_admits(&fit, length->task_ms))
            wish->refused[wish->refused_count++] = length->bundle_id;
    }
}

bool terms_admit(struct station *station, const struct lease *lease)
{
    if (!is_limited(station) || lease->is_run)
        return true;
    const struct fit fit = fit_of(station);
    fit_note_length(&fit, &station->lengths, &lease->bundle, lease->estimate_ms);
    return fit_admits(&fit, lease->estimate_ms);
}

/* Tasks that wait for a server or a device which is out of reach do not count. */
static bool has_work(const struct agent *agent)
{
    for (const struct task *task = agent->tasks; task; task = task->next)
        if (task->is_taken ||
            (task->stage == STAGE_READY ? !task->station->verdict : !task->project->problem[0]))
            return true;
    return false;
}

/* Whether every device that could work has asked for some, and got none. */
static bool has_asked(const struct agent *agent)
{
    for (int i = 0; i < agent->project_count; i++) {
        const struct project *project = agent->projects[i];

        for (int place = 0; place < agent->station_count; place++) {
            const struct station *station = &agent->stations[place];

            if (project_may_use(project, station) && !station->verdict && !project->problem[0] &&
                guard_takes_work(project) && !project->is_dry[place])
                return false;
        }
    }
    return agent->has_scouted;
}

/* What keeps it from working until somebody mends that, or NULL. */
static const char *fault_of(const struct station *station)
{
    if (station->sample.trouble[0])
        return station->sample.trouble;
    return station->verdict && station->verdict->needs_fixing ? station->verdict->text : NULL;
}

static bool check_servers(const struct agent *agent, struct error *err)
{
    for (int i = 0; i < agent->project_count; i++) {
        const struct project *project = agent->projects[i];
        const char *problem = project->trust_problem[0] ? project->trust_problem : project->problem;

        if (problem[0])
            return error_set(err, ERR_NETWORK, "no work could be had from %s: %s",
                             project->membership.name, problem);
    }
    return true;
}

static bool check_devices(const struct agent *agent, struct error *err)
{
    const char *fault = NULL;

    for (const struct station *station = agent->stations;
         station < agent->stations + agent->station_count; station++) {
        for (int i = 0; i < agent->project_count; i++)
            if (project_may_use(agent->projects[i], station) && !(fault = fault_of(station)))
                return true;
    }
    if (fault)
        return error_set(err, ERR_SYSTEM, "there is no device to compute on: %s", fault);
    return error_set(err, ERR_SYSTEM,
                     "there is no device to compute on: %s. The CPU takes --allow cpu and --cpu "
                     "THREADS",
                     agent->has_scouted ? agent->no_gpu.message : "the driver has not answered");
}

static int64_t count_delivered(const struct agent *agent)
{
    int64_t count = 0;

    for (int i = 0; i < agent->project_count; i++)
        count += agent->projects[i]->delivered_count;
    return count;
}

/* A job that could not work must not look as if the project had nothing to do. */
static bool is_time_to_stop(struct agent *agent, int64_t worked_ms, int64_t now_ms)
{
    struct terms *terms = &agent->terms;

    if (terms->stop_at_ms && now_ms >= terms->stop_at_ms) {
        log_line("The time limit is near.");
        if (terms->is_job && check_devices(agent, &terms->failure))
            check_servers(agent, &terms->outage);
        return true;
    }
    if (!terms->workless_ms || now_ms - worked_ms < terms->workless_ms || !has_asked(agent))
        return false;
    if (check_servers(agent, &terms->failure) && check_devices(agent, &terms->failure))
        log_line("There has been no work for %s.", word_duration(terms->workless_ms).text);
    return true;
}

void *terms_keep(void *context)
{
    struct agent *agent = context;
    int64_t worked_ms = clock_monotonic_ms(), delivered_count = 0;

    agent_lock(agent);
    while (!agent->is_stopping) {
        const int64_t now_ms = clock_monotonic_ms();

        if (has_work(agent) || count_delivered(agent) != delivered_count)
            worked_ms = now_ms;
        delivered_count = count_delivered(agent);
        if (is_time_to_stop(agent, worked_ms, now_ms)) {
            kill(getpid(), SIGTERM); /* wakes the main thread */
            break;
        }
        agent_wait(agent, now_ms + LOOK_EVERY_MS);
    }
    agent_unlock(agent);
    return NULL;
}

bool terms_may_have_ended_it(struct agent *agent)
{
    const int64_t until_ms = clock_monotonic_ms() + SIGNALS_APART_MS;

    while (agent->terms.is_job && !agent->is_stopping && clock_monotonic_ms() < until_ms)
        agent_wait(agent, until_ms);
    return agent->terms.is_job && agent->is_stopping;
}

static int count_reports(const struct agent *agent)
{
    int count = 0;

    for (const struct task *task = agent->tasks; task; task = task->next)
        count += task->stage > STAGE_READY && !task->is_cancelled;
    return count;
}

/* The last sync carries reports, but not their files. Held, these would wait out their leases. */
static void give_up_uploads(struct agent *agent)
{
    for (struct task *task = agent->tasks, *next; task; task = next) {
        next = task->next;
        if (task->stage == STAGE_NEEDS_UPLOAD && !task->is_cancelled)
            task_cancel(task);
    }
}

void terms_deliver(struct agent *agent, int64_t stopped_ms)
{
    const int64_t until_ms = LESSER(stopped_ms + DELIVERY_MS,
                                    agent->terms.end_at_ms ? agent->terms.end_at_ms : INT64_MAX);
    int returned_count = 0;

    agent_lock(agent);
    for (struct task *task = agent->tasks, *next; task; task = next) {
        next = task->next;
        if (task->stage <= STAGE_READY && !task->is_cancelled) {
            returned_count++;
            task_cancel(task);
        }
    }
    /* A back-off may be longer than all the time that is left. */
    for (int i = 0; i < agent->project_count; i++)
        agent->projects[i]->backoff = (struct backoff){0};
    agent_tell_servers(agent);
    while (count_reports(agent) && clock_monotonic_ms() < until_ms)
        agent_wait(agent, until_ms);
    log_line("Delivered %s, and handed back %s.", word_count(count_delivered(agent), "report").text,
             word_count(returned_count, "task").text);
    if (count_reports(agent))
        log_line("%s could not be delivered in time, and will %s.",
                 word_count(count_reports(agent), "report").text,
                 agent->terms.is_last ? "be lost" : "wait for the next job in this folder");
    if (agent->terms.is_last)
        give_up_uploads(agent);
    agent_unlock(agent);
}

void terms_conclude(struct agent *agent)
{
    if (agent->terms.outage.code && !count_delivered(agent))
        agent->terms.failure = agent->terms.outage;
}
