#include "agent/work/describe.h"

json_t *describe_membership(const struct membership *membership, int reports_waiting)
{
    return json_pack("{ss ss ss sI sb si}", "name", membership->name, "url",
                     membership->link.url.text, "account", membership->account, "host",
                     (json_int_t)membership->host, "allows_cpu", membership->allows_cpu,
                     "reports_waiting", reports_waiting);
}

static json_t *text_or_null(const char *text)
{
    return text[0] ? json_printable(text) : json_null();
}

static json_t *describe_project(const struct project *project)
{
    int held = 0, waiting = 0;

    for (const struct task *task = project->agent->tasks; task; task = task->next) {
        held += task->project == project && task->stage <= STAGE_READY;
        waiting += task->project == project && task->stage > STAGE_READY;
    }
    json_t *json = describe_membership(&project->membership, waiting);
    json_object_update_new(json, json_pack("{si sI so}", "tasks_held", held, "reports_delivered",
                                           (json_int_t)project->delivered_count, "problem",
                                           text_or_null(project->problem)));
    return json;
}

static const char *state_of(const struct station *station)
{
    const struct agent *agent = station->agent;

    if (station->running)
        return "computing";
    for (const struct task *task = agent->tasks; task; task = task->next)
        if (task->station == station && task->stage <= STAGE_READY)
            return "preparing a task";
    for (const struct task *task = agent->tasks; task; task = task->next)
        if (task->station == station)
            return "waiting for its reports to be delivered";
    for (int i = 0; i < agent->project_count; i++)
        if (project_may_use(agent->projects[i], station))
            return "waiting for work";
    return "not allowed for any project";
}

static json_t *describe_station(const struct station *station)
{
    const struct task *task = station->running;
    json_t *json = device_to_json(&station->options.device), *running = json_null();

    if (task)
        running = json_pack("{sI ss ss ss sI sf}", "id", (json_int_t)task->report.task, "project",
                            task->project->membership.name, "app", task->bundle->manifest->app.name,
                            "batch", task->batch, "unit", (json_int_t)task->unit_number, "fraction",
                            station->fraction);
    json_object_update_new(json, json_pack("{ss so so}", "state", state_of(station), "task",
                                           running, "problem", text_or_null(station->problem)));
    return json;
}

json_t *describe_agent(struct agent *agent)
{
    json_t *devices = json_array(), *projects = json_array();

    agent_lock(agent);
    for (int i = 0; i < agent->station_count; i++)
        json_array_append_new(devices, describe_station(&agent->stations[i]));
    for (int i = 0; i < agent->project_count; i++)
        json_array_append_new(projects, describe_project(agent->projects[i]));
    agent_unlock(agent);
    return json_pack("{sb so so so}", "running", true, "devices", devices, "no_gpu",
                     text_or_null(agent->no_gpu.message), "projects", projects);
}
