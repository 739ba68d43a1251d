/* `lull-agent run`: starts the agent's threads, and stops them at a signal. */
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "agent/answer.h"
#include "agent/commands.h"
#include "agent/formats.h"
#include "agent/job.h"
#include "agent/os/init.h"
#include "agent/os/owner.h"
#include "agent/service.h"
#include "agent/work/task.h"
#include "agent/work/terms.h"
#include "agent/work/threads.h"
#include "agent/work/warden.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/process.h"
#include "common/thread.h"

/* Servers should hear of the GPUs in the first sync, but a stuck driver must not hold that up. */
#define FIRST_SCOUTING_MS 3000
#define SUSPEND_CHECK_MS 20
/* Each task that a runner has holds a descriptor for its store, and one for each input. */
#define MOST_OPEN_FILES 65536
#define SERVICE_WARNING "Warning: the service works for a project too, and may want the same GPUs."

struct threads {
    pthread_t saver, keeper, warden, surveyor, scout, terms;
};

static void raise_flag(struct agent *agent, bool *flag)
{
    agent_lock(agent);
    *flag = true;
    agent_notify(agent);
    pthread_cond_broadcast(&agent->to_save);
    wake_up(&agent->warden_wake);
    wake_up(&agent->surveyor_wake);
    wake_up(&agent->scout_wake);
    wake_up(&agent->keeper_wake);
    for (int i = 0; i < agent->station_count; i++) {
        wake_up(&agent->stations[i].wake);
        wake_up(&agent->stations[i].lookout_wake);
    }
    agent_unlock(agent);
}

static void stop_logind(struct agent *agent)
{
    agent_lock(agent);
    struct logind *logind = agent->logind;
    agent->logind = NULL;
    agent_unlock(agent);
    if (logind)
        logind_stop(logind);
}

/* Work stops first, then what it made is saved, and last the servers are told. */
static void stop(struct agent *agent, const struct threads *threads)
{
    const int64_t stopped_ms = clock_monotonic_ms();
    struct error unused;

    raise_flag(agent, &agent->is_stopping);
    for (int i = 0; i < agent->station_count; i++)
        pthread_join(agent->stations[i].thread, NULL);
    if (terms_are_set(&agent->terms))
        pthread_join(threads->terms, NULL);
    if (agent->terms.is_job)
        terms_deliver(agent, stopped_ms);
    stop_logind(agent);
    raise_flag(agent, &agent->is_quiet);
    pthread_join(threads->keeper, NULL);
    for (int i = 0; i < agent->project_count; i++)
        project_stop(agent->projects[i]);
    raise_flag(agent, &agent->is_silent);
    pthread_join(threads->saver, NULL);
    for (int i = 0; i < agent->project_count; i++) {
        sync_farewell(agent->projects[i]);
        tally_write(agent->projects[i]->folder.text, &agent->projects[i]->tally, &unused);
    }
    pthread_join(threads->warden, NULL);
    pthread_join(threads->surveyor, NULL);
    pthread_join(threads->scout, NULL);
    for (int i = 0; i < agent->station_count; i++)
        if (agent->stations[i].sample.device.kind == DEVICE_CUDA)
            pthread_join(agent->stations[i].lookout, NULL);
    terms_conclude(agent);
    while (agent->tasks)
        task_free(agent->tasks);
    for (int i = 0; i < agent->project_count; i++)
        project_free(agent->projects[i]);
}

static void start(struct agent *agent, struct threads *threads)
{
    const int64_t until_ms = clock_monotonic_ms() + FIRST_SCOUTING_MS;

    *threads =
        (struct threads){thread_start(save_reports, agent), thread_start(keeper_keep, agent),
                         thread_start(warden_guard, agent), thread_start(surveyor_survey, agent),
                         thread_start(scout_look, agent),   .terms = 0};
    agent_lock(agent);
    if (!agent->host.is_always)
        agent->logind = logind_start(warden_hear_logind, agent);
    while (!agent->has_scouted && clock_monotonic_ms() < until_ms)
        agent_wait(agent, until_ms);
    agent_unlock(agent);
}

/* The first readings are taken before any thread could start work on the lack of them. */
static bool prepare(struct agent *agent, struct error *err)
{
    pthread_mutex_init(&agent->lock, NULL);
    clock_init_condition(&agent->changed);
    clock_init_condition(&agent->to_save);
    pauses_read(agent->folder, &agent->pauses);
    folder_remove_leftovers(agent->folder);
    agent->host.terminals.input_ms = INT64_MIN;
    if (!agent_settings_read(agent->folder, &agent->settings, err))
        return false;
    machine_look(&agent->host.machine,
                 &(struct machine_wish){agent->folder, &agent->settings,
                                        .is_watching = !agent->host.is_always});
    return wake_open(&agent->warden_wake, err) && wake_open(&agent->surveyor_wake, err) &&
           wake_open(&agent->scout_wake, err) && wake_open(&agent->keeper_wake, err);
}

/* Runners are in sessions of their own, and would compute on with nobody watching. */
static void suspend(struct agent *agent)
{
    agent_lock(agent);
    agent->is_suspended = true;
    warden_review(agent);
    for (int i = 0; i < agent->station_count; i++)
        while (agent->stations[i].runner || agent->stations[i].watcher_pid)
            agent_wait(agent, clock_monotonic_ms() + SUSPEND_CHECK_MS);
    agent_unlock(agent);
    raise(SIGSTOP);
    agent_lock(agent);
    agent->is_suspended = false;
    warden_review(agent);
    agent_unlock(agent);
}

static bool has_project(struct agent *agent)
{
    agent_lock(agent);
    const bool has = agent->project_count > 0;
    agent_unlock(agent);
    return has;
}

static void await_stop(struct agent *agent)
{
    if (!has_project(agent))
        log_line("Waiting for a project: \"lull-agent join LINK\" joins one.");
    while (!thread_await_stop_signal())
        suspend(agent);
    log_line("Stopping.");
}

/* The socket is open for as long as the folder is in use. Otherwise a pause that was given during a
 * slow start, say, would go to a file that has been read already. */
static bool serve(struct agent *agent, struct control *control, struct error *err)
{
    struct threads threads;
    bool needs_restart;

    if (!prepare(agent, err))
        return false;
    thread_hold_suspend_signal();
    log_use_timestamps();
    /* Lines are written under the lock, so a log that nobody reads would keep us on the GPU. */
    log_never_wait();
    start(agent, &threads);
    const bool ok =
        surveyor_take_settings(agent, err) && answer_adopt_projects(agent, &needs_restart, err);
    if (terms_are_set(&agent->terms))
        threads.terms = thread_start(terms_keep, agent);
    if (ok) {
        control_serve(control, answer_request, agent);
        await_stop(agent);
        control_stop_serving(control);
    }
    stop(agent, &threads);
    if (ok && agent->terms.failure.code)
        *err = agent->terms.failure;
    return ok && !agent->terms.failure.code;
}

static bool check_joined(const char *folder, struct error *err)
{
    struct membership joined[AGENT_MAX_PROJECTS];
    int count;

    return memberships_read(folder, joined, &count, err) &&
           (count > 0 ||
            error_set(err, ERR_NOT_FOUND,
                      "no project has been joined in %s; \"lull-agent join LINK\" joins one",
                      folder));
}

/* Two agents would keep taking the GPUs from each other, so that must be asked for. */
static bool check_service(const struct arguments *arguments, const char *folder, struct error *err)
{
    if (service_has_folder(folder))
        return (!owner_is_another(folder) ||
                error_set(
                    err, ERR_FORBIDDEN,
                    "this machine's agent is the service, which \"" SERVICE_START
                    "\" starts if it is not running. \"lull-agent status\" shows what it does")) &&
               process_become_owner(folder, err);
    if (!service_is_at_work())
        return true;
    if (!flag_given(arguments, "dir"))
        return error_set(
            err, ERR_CONFLICT,
            "the service already works for a project, and two agents would keep taking the GPUs "
            "from each other. To move to it, leave your projects and join them "
            "again; to run both, add --dir %s",
            folder);
    log_line(SERVICE_WARNING);
    return true;
}

static bool run_in_folder(const struct arguments *arguments, struct agent *agent, struct error *err)
{
    struct control *control = NULL;
    struct path folder;
    int lock = -1;

    if (!job_refuse_flags(arguments, err) || !folder_choose(arguments, &folder, err) ||
        !check_service(arguments, folder.text, err) || !formats_check(folder.text, err) ||
        !(flag_given(arguments, "wait-for-join") ? folder_prepare(folder.text, err)
                                                 : check_joined(folder.text, err)))
        return false;
    agent->folder = folder.text;
    const bool ok =
        (folder_lock(folder.text, &lock, err) ||
         (err->code == ERR_BUSY &&
          error_set(err, ERR_BUSY, "%s is already running in %s",
                    service_has_folder(folder.text) ? "the service" : "an agent", folder.text))) &&
        control_open(folder.text, &control, err) && serve(agent, control, err);
    agent->folder = NULL;
    control_close(control);
    file_close(&lock);
    return ok;
}

static bool run_as_job(const struct arguments *arguments, struct agent *agent, struct error *err)
{
    struct job job;

    if (service_is_at_work())
        log_line(SERVICE_WARNING);
    agent->terms.is_job = true;
    agent->folder = job.folder.text;
    bool ok = job_begin(arguments, agent->terms.stop_at_ms, &job, err);
    agent->terms.is_last = job.is_temporary;
    ok = ok && serve(agent, job.control, err);
    agent->folder = NULL;
    job_end(&job);
    return ok;
}

static bool read_duration(const struct arguments *arguments, const char *name, int64_t *duration_ms,
                          struct error *err)
{
    return !flag_given(arguments, name) ||
           pauses_parse_duration(flag_value(arguments, name), duration_ms, err) ||
           error_prefix(err, "--%s", name);
}

static bool run(const struct arguments *arguments, struct error *err)
{
    int64_t cpu_threads = -1, limit_ms = 0, workless_ms = 0;

    if (!flag_number(arguments, "cpu", 0, CPU_MAX_THREADS, &cpu_threads, err) ||
        !read_duration(arguments, "time-limit", &limit_ms, err) ||
        !read_duration(arguments, "exit-without-work", &workless_ms, err) || !init_step_aside(err))
        return false;
    /* An arena for each of some twenty threads would be much of a waiting agent's memory. */
    mallopt(M_ARENA_MAX, 2);
    process_raise_file_limit(MOST_OPEN_FILES);
    umask(0077);
    struct agent *agent = memory_new(1, sizeof *agent);
    agent->terms = terms_begin(limit_ms, workless_ms);
    agent->cpu_threads_flag = (int)cpu_threads;
    agent->host.is_always = flag_given(arguments, "always");
    const bool ok = (job_is_meant(arguments) ? run_as_job : run_in_folder)(arguments, agent, err);
    free(agent);
    return ok;
}

static const struct flag flags[] = {
    {"always", NULL, "compute whether or not the machine is in use", false},
    {"cpu", "THREADS", "use this in place of the setting cpu_threads", false},
    {"wait-for-join", NULL, "if no project has been joined, wait for one", false},
    {"time-limit", "TIME", "end within this, such as 4h", false},
    {"exit-without-work", "TIME", "end once there has been no work for this long", false},
    {"link", "LINK", "for a job: an account's link, or a file with one (or $LULL_LINK)", false},
    {"allow", "cpu,programs|none", "for a job: as with join", false},
    {"set", "KEY=VALUE", "for a job: a setting", true},
    {"pool", "DIR", "for a job: be an earlier job's host, kept here, if one is free", false},
    {0},
};

const struct command run_command = {
    "run",
    "",
    0,
    0,
    "Compute for the projects joined whenever the machine is idle\n"
    "With a link it is a cluster's job: a host of its own, which joins by itself, and at its end\n"
    "delivers what it has and hands back the rest.",
    flags,
    run};
