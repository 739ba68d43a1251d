/* The thread that takes the readings which may be slow, and notices a change to agent.conf. */
#include <stdlib.h>
#include <sys/stat.h>

#include "agent/os/usage.h"
#include "agent/work/threads.h"
#include "agent/work/warden.h"
#include "common/clock.h"
#include "common/log.h"

#define SURVEY_EVERY_MS 1000

struct survey {
    struct agent_settings settings;
    int settings_version;
    struct machine machine;
    struct stat conf; /* as last seen */
};

static void apply(struct agent *agent, const struct agent_settings *settings)
{
    agent->settings = *settings;
    agent->settings_version++;
    agent->must_trim = true;
    throttle_set(&agent->download, 1000 * settings->download_kilobytes_per_second);
    throttle_set(&agent->upload, 1000 * settings->upload_kilobytes_per_second);
    scout_note_cpu(agent);
    for (int i = 0; i < agent->station_count; i++) {
        agent->stations[i].trouble_backoff.until_ms = 0;
        wake_up(&agent->stations[i].wake);
        wake_up(&agent->stations[i].lookout_wake);
    }
    agent_tell_servers(agent);
    wake_up(&agent->surveyor_wake);
}

bool surveyor_take_settings(struct agent *agent, struct error *err)
{
    /* So that of two threads, the one that read the older file does not apply it last. */
    static pthread_mutex_t reading = PTHREAD_MUTEX_INITIALIZER;
    struct agent_settings settings;

    pthread_mutex_lock(&reading);
    const bool ok = agent_settings_read(agent->folder, &settings, err);
    agent_lock(agent);
    text_copy_printable(agent->settings_problem, sizeof agent->settings_problem,
                        ok ? "" : err->message);
    if (ok)
        apply(agent, &settings);
    agent_unlock(agent);
    pthread_mutex_unlock(&reading);
    return ok;
}

static void follow_settings(struct agent *agent, struct stat *seen)
{
    struct stat now = {0};
    struct error err;

    /* An editor may take the file away for a moment, which must not bring the defaults back. */
    if (stat(agent_settings_path(agent->folder).text, &now) != 0 || now.st_size == 0 ||
        (now.st_ino == seen->st_ino && now.st_size == seen->st_size &&
         now.st_ctim.tv_sec == seen->st_ctim.tv_sec &&
         now.st_ctim.tv_nsec == seen->st_ctim.tv_nsec))
        return;
    const bool is_first = seen->st_size == 0;
    *seen = now;
    if (!surveyor_take_settings(agent, &err))
        log_line("Keeping the settings as they were: %s", err.message);
    else if (!is_first)
        log_line("The settings have changed.");
}

static struct machine_wish make_wish(const struct agent *agent, struct survey *survey)
{
    struct machine_wish wish = {agent->folder,
                                &survey->settings,
                                usage_own_cpu_ms() + agent->programs_cpu_ms,
                                .is_watching = !agent->host.is_always,
                                .uses_cpu = agent_cpu_threads(agent) > 0,
                                .has_changed = survey->settings_version != agent->settings_version};

    if (wish.has_changed)
        survey->settings = agent->settings;
    survey->settings_version = agent->settings_version;
    for (const struct station *station = agent->stations;
         station < agent->stations + agent->station_count; station++) {
        wish.is_computing |= station->runner != NULL;
        wish.own_cpu_ms += usage_cpu_ms_of(station->has_program ? 0 : station->runner_pid) +
                           usage_cpu_ms_of(station->watcher_pid);
    }
    return wish;
}

static void govern_cpu(struct agent *agent)
{
    struct station *station = station_find(agent, CPU_DEVICE_ID);

    if (station)
        governor_step(&station->sample.governor,
                      &(struct governor_input){agent->host.machine.cpu_celsius, -1,
                                               agent->settings.max_cpu_celsius, 0,
                                               station->running != NULL},
                      clock_monotonic_ms());
}

/* With no project, that is only when something asks for one. */
static void await_next_survey(struct agent *agent)
{
    struct host_sample *host = &agent->host;

    host->is_dormant = agent->project_count == 0;
    agent_doze(agent, &agent->surveyor_wake,
               host->is_dormant ? INT64_MAX : clock_monotonic_ms() + SURVEY_EVERY_MS);
    /* The time that the machine is given to answer begins now. */
    if (host->is_dormant)
        host->machine.looked_ms = clock_monotonic_ms();
    host->is_dormant = false;
}

void *surveyor_survey(void *context)
{
    struct survey *survey = memory_new(1, sizeof *survey);
    struct agent *agent = context;

    agent_lock(agent);
    while (!agent->is_stopping) {
        agent_unlock(agent);
        follow_settings(agent, &survey->conf);
        wake_await(&agent->surveyor_wake, 0);
        agent_lock(agent);
        const struct machine_wish wish = make_wish(agent, survey);
        agent_unlock(agent);
        machine_look(&survey->machine, &wish);
        agent_lock(agent);
        agent->host.machine = survey->machine;
        govern_cpu(agent);
        warden_review(agent);
        if (!agent->is_stopping)
            await_next_survey(agent);
    }
    agent_unlock(agent);
    free(survey);
    return NULL;
}
