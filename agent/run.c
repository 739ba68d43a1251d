/* `lull-agent run`: starts the agent's threads, and stops them at a signal. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/commands.h"
#include "agent/os/control.h"
#include "agent/work/describe.h"
#include "agent/work/threads.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/thread.h"

static bool any_allows_cpu(const struct membership *joined, int count)
{
    for (int i = 0; i < count; i++)
        if (joined[i].allows_cpu)
            return true;
    return false;
}

static void add_station(struct agent *agent, const struct device *device, int cpu_threads)
{
    agent->stations[agent->station_count++] = (struct station){
        agent, .options = {*device, cpu_threads, agent->settings.accept_weak_confinement, false}};
}

static bool find_devices(struct agent *agent, int cpu_threads, bool cpu_is_allowed,
                         struct error *err)
{
    const struct device cpu = device_of_cpu();
    struct device gpus[HOST_MAX_DEVICES];
    int count;

    if (runner_list_gpus(gpus, &count, &agent->no_gpu))
        agent->no_gpu = (struct error){0};
    for (int i = 0; i < count; i++)
        add_station(agent, &gpus[i], 0);
    if (cpu_threads)
        add_station(agent, &cpu, cpu_threads);
    if (count > 0 || (cpu_threads && cpu_is_allowed))
        return true;
    return error_set(err, ERR_SYSTEM, "there is no GPU to use: %s. To compute on the CPU, %s%s%s",
                     agent->no_gpu.message, cpu_is_allowed ? "" : "join with --allow cpu",
                     cpu_is_allowed || cpu_threads ? "" : " and ",
                     cpu_threads ? "" : "run with --cpu THREADS");
}

/* Returns false if the project is running with another link, which only a restart changes. */
static bool adopt(struct agent *agent, const struct membership *membership)
{
    for (int i = 0; i < agent->project_count; i++) {
        struct project *project = agent->projects[i];
        const struct link *old = &project->membership.link, *new = &membership->link;

        if (text_equal(project->membership.id, membership->id)) {
            project->membership.allows_cpu = membership->allows_cpu;
            project->must_sync = true;
            agent_notify(agent);
            for (int k = 0; k < agent->station_count; k++)
                wake_up(&agent->stations[k].wake);
            return text_equal(old->token, new->token) && hash_equal(&old->pin, &new->pin);
        }
    }
    if (agent->project_count == AGENT_MAX_PROJECTS)
        return false;
    agent->projects[agent->project_count++] = project_start(agent, membership);
    return true;
}

static bool adopt_all(struct agent *agent, const struct membership *joined, int count)
{
    bool all_adopted = true;

    agent_lock(agent);
    for (int i = 0; i < count; i++)
        all_adopted &= adopt(agent, &joined[i]);
    agent_unlock(agent);
    return all_adopted;
}

static bool answer(void *context, const char *command, bool is_owner, json_t **reply,
                   struct error *err)
{
    struct membership joined[AGENT_MAX_PROJECTS];
    struct agent *agent = context;
    int count;

    if (text_equal(command, "status")) {
        *reply = describe_agent(agent);
        return true;
    }
    if (!text_equal(command, "reload"))
        return error_set(err, ERR_INVALID, "the running agent does not know \"%.40s\"; restart it",
                         command);
    if (!is_owner)
        return error_set(err, ERR_FORBIDDEN, "only the agent's own user, or root, may do that");
    if (!memberships_read(agent->folder, joined, &count, err))
        return false;
    *reply = json_pack("{ss}", "message",
                       adopt_all(agent, joined, count)
                           ? "The running agent has taken that up."
                           : "Next: restart the agent, so that it uses the new link.");
    return true;
}

/* Work stops first, then what it made is saved, and last the servers are told. */
static void stop(struct agent *agent, pthread_t saver)
{
    agent_lock(agent);
    agent->is_stopping = true;
    agent_notify(agent);
    agent_unlock(agent);
    for (int i = 0; i < agent->station_count; i++)
        station_stop(&agent->stations[i]);
    for (int i = 0; i < agent->project_count; i++)
        project_stop(agent->projects[i]);
    agent_lock(agent);
    agent->is_quiet = true;
    agent_notify(agent);
    agent_unlock(agent);
    pthread_join(saver, NULL);
    for (int i = 0; i < agent->project_count; i++)
        sync_farewell(agent->projects[i]);
    while (agent->tasks)
        task_free(agent->tasks);
    for (int i = 0; i < agent->project_count; i++)
        project_free(agent->projects[i]);
    for (int i = 0; i < agent->station_count; i++)
        wake_close(&agent->stations[i].wake);
}

static bool serve(struct agent *agent, const struct membership *joined, int count,
                  struct error *err)
{
    struct control *control;

    for (int i = 0; i < agent->station_count; i++)
        if (!wake_open(&agent->stations[i].wake, err))
            return false;
    clock_init_condition(&agent->changed);
    if (!control_start(agent->folder, answer, agent, &control, err))
        return false;
    log_use_timestamps();
    for (int i = 0; i < agent->station_count; i++) {
        log_line("Using %s (%s).", agent->stations[i].options.device.model,
                 agent->stations[i].options.device.id);
        station_start(&agent->stations[i]);
    }
    const pthread_t saver = thread_start(save_reports, agent);
    adopt_all(agent, joined, count);
    thread_await_stop_signal();
    log_line("Stopping.");
    control_stop(control);
    stop(agent, saver);
    return true;
}

static bool run(const struct arguments *arguments, struct error *err)
{
    struct membership joined[AGENT_MAX_PROJECTS];
    int64_t cpu_threads = 0;
    struct path folder;
    int count, lock = -1;

    if (!flag_given(arguments, "always"))
        return error_set(
            err, ERR_USAGE,
            "this version cannot tell when the machine is idle, so it runs only with --always");
    if (!flag_number(arguments, "cpu", 0, CPU_MAX_THREADS, &cpu_threads, err) ||
        !folder_choose(arguments, &folder, err) ||
        !memberships_read(folder.text, joined, &count, err))
        return false;
    if (count == 0)
        return error_set(err, ERR_NOT_FOUND,
                         "no project has been joined in %s; \"lull-agent join LINK\" joins one",
                         folder.text);
    struct agent *agent = memory_new(1, sizeof *agent);
    agent->folder = folder.text;
    pthread_mutex_init(&agent->lock, NULL);
    umask(0077);
    bool ok = folder_read_settings(folder.text, &agent->settings, err) &&
              (folder_lock(folder.text, &lock, err) ||
               (err->code == ERR_BUSY &&
                error_set(err, ERR_BUSY, "an agent is already running in %s", folder.text))) &&
              find_devices(agent, (int)cpu_threads, any_allows_cpu(joined, count), err);
    thread_hold_stop_signals();
    ok = ok && serve(agent, joined, count, err);
    file_close(&lock);
    free(agent);
    return ok;
}

static const struct flag flags[] = {
    {"always", NULL, "compute whether or not the machine is in use", false},
    {"cpu", "THREADS", "also use the CPU, for the projects that you have allowed it", false},
    {0},
};

const struct command run_command = {
    "run", "", 0, 0, "Compute for the projects joined, until stopped", flags, run};
