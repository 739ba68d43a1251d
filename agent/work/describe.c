#include "agent/work/describe.h"

#include <inttypes.h>

#include "agent/formats.h"
#include "agent/os/owner.h"
#include "agent/service.h"
#include "agent/work/guard.h"
#include "agent/work/outbox.h"
#include "common/clock.h"

#define WAITING "waiting for work"
#define NOT_ALLOWED "not allowed for any project"

static json_t *describe_membership(const struct membership *membership, int reports_waiting,
                                   const struct tally *tally)
{
    const int64_t account_id = membership->account_id ? membership->account_id : tally->account_id;

    return json_pack("{ss ss ss ss sI sb sb si si sI sI ss?}", "id", membership->id, "name",
                     membership->name, "url", membership->link.url.text, "account",
                     membership->account, "host", (json_int_t)membership->host, "allows_cpu",
                     membership->allows_cpu, "allows_programs", membership->allows_programs,
                     "share", membership->share, "reports_waiting", reports_waiting,
                     "tasks_contributed", (json_int_t)tally->task_count, "ms_contributed",
                     (json_int_t)tally->run_ms, "page",
                     account_id > 0 ? membership_page(membership, account_id).text : NULL);
}

static json_t *text_or_null(const char *text)
{
    return text[0] ? json_printable(text) : json_null();
}

static bool has_files(const struct report *report)
{
    const char *name;
    json_t *output;

    json_object_foreach(report->outputs, name, output)
        if (json_has(output, "sha256"))
            return true;
    return false;
}

static const char *problem_of(const struct project *project)
{
    return project->problem[0] ? project->problem : project->trust_problem;
}

static json_t *describe_trust(const struct trust *trust)
{
    return json_pack("{ss sI so}", "root", minisign_key_id(trust->root.id).text, "serial",
                     (json_int_t)trust_serial(trust), "expires",
                     text_or_null(trust->file ? clock_format(trust->file->expires_ms).text : ""));
}

static json_t *describe_project(const struct project *project)
{
    int held = 0, waiting = 0, with_files = 0;

    for (const struct task *task = project->agent->tasks; task; task = task->next) {
        held += task->project == project && task->stage <= STAGE_READY;
        waiting += task->project == project && task->stage > STAGE_READY;
        with_files += task->project == project && has_files(&task->report);
    }
    json_t *json = describe_membership(&project->membership, waiting, &project->tally);
    json_object_update_new(json, json_pack("{si si sI so}", "tasks_held", held,
                                           "reports_with_files", with_files, "reports_delivered",
                                           (json_int_t)project->delivered_count, "problem",
                                           text_or_null(problem_of(project))));
    json_object_set_new(json, "credit",
                        project->has_credit ? json_real(project->credit) : json_null());
    json_object_set_new(json, "trust", describe_trust(&project->trust));
    json_object_set_new(
        json, "programs_problem",
        text_or_null(project->membership.allows_programs ? project->programs_problem : ""));
    json_object_set_new(json, "notice", text_or_null(project->notice));
    return json;
}

static const char *state_of(const struct station *station)
{
    const struct agent *agent = station->agent;

    if (station->verdict)
        return station->runner ? "leaving" : "paused";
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
            return WAITING;
    return NOT_ALLOWED;
}

static json_t *describe_task(const struct task *task)
{
    return json_pack("{sI ss ss ss sI sf}", "id", (json_int_t)task->report.task, "project",
                     task->project->membership.name, "app",
                     task->bundle ? task->bundle->manifest->app.name : "", "batch", task->batch,
                     "unit", (json_int_t)task->unit_number, "fraction", task->progress.fraction);
}

/* Those that have begun, and wait to go on. */
static json_t *describe_parked(const struct station *station)
{
    json_t *list = json_array();

    for (const struct task *task = station->agent->tasks; task; task = task->next) {
        if (task->station != station || task->stage > STAGE_READY ||
            !(task->is_paused ||
              (task->progress.saved_ms && !(task->is_taken && !task->courier && station->running))))
            continue;
        json_t *json = describe_task(task);
        json_object_update_new(json,
                               json_pack("{sI sb}", "saved_ms", (json_int_t)task->progress.saved_ms,
                                         "is_on_disk",
                                         !task->is_paused && task->progress.shelved_saved_ms ==
                                                                 task->progress.saved_ms));
        if (task->is_paused)
            json_object_set_new(json, "is_paused_program", json_true());
        json_array_append_new(list, json);
    }
    return list;
}

static json_t *describe_station(const struct station *station)
{
    const struct agent_settings *settings = &station->agent->settings;
    json_t *json = device_to_json(&station->sample.device);

    json_object_update_new(
        json,
        json_pack("{so ss so so si so si sI so so}", "title",
                  json_printable(station_title(station).text), "state", state_of(station), "reason",
                  text_or_null(station->verdict ? station->verdict->text : ""), "task",
                  station->running ? describe_task(station->running) : json_null(), "tasks_running",
                  station->running_count, "tasks_saved", describe_parked(station), "percent",
                  device_policy_percent(settings, &station->sample), "memory_offered",
                  (json_int_t)device_policy_free_bytes(settings, &station->sample), "sources",
                  findings_to_json(station->findings, DEVICE_SOURCES), "problem",
                  text_or_null(station->problem)));
    return json;
}

static void add_contribution(struct text *summary, const json_t *projects)
{
    int64_t task_count = 0, run_ms = 0;

    for (size_t i = 0; i < json_array_size(projects); i++) {
        task_count += json_integer_at(json_array_get(projects, i), "tasks_contributed");
        run_ms += json_integer_at(json_array_get(projects, i), "ms_contributed");
    }
    if (task_count)
        text_printf(summary, " This machine has contributed %s, and %s of work.",
                    word_count(task_count, "task").text, word_duration(run_ms).text);
    else
        text_add_string(summary, " This machine has not finished a task yet.");
}

/* For a device that is free to compute, and does not. */
static void add_hindrance(struct text *summary, const struct agent *agent, const json_t *device)
{
    const char *title = json_string_at(device, "title"), *state = json_string_at(device, "state");
    const int64_t offered_bytes = json_integer_at(device, "memory_offered");

    if (text_equal(state, NOT_ALLOWED))
        text_printf(summary,
                    "Not computing, because %s is " NOT_ALLOWED ": join again with --allow cpu.",
                    title);
    else if (text_equal(state, WAITING) && offered_bytes < json_integer_at(device, "memory") / 2)
        text_printf(summary,
                    "Not computing, because %s is " WAITING " that fits the %s which "
                    "gpu_memory_megabytes and other programs leave.",
                    title, word_bytes(offered_bytes).text);
    else
        text_printf(summary, "Not computing, because %s is %s.", title, state);
    if (json_string_at(device, "problem")[0])
        text_printf(summary, " Its latest problem: %s.", json_string_at(device, "problem"));
    for (int i = 0; i < agent->project_count; i++) {
        if (problem_of(agent->projects[i])[0]) {
            text_printf(summary, " The problem with %s: %s.", agent->projects[i]->membership.name,
                        problem_of(agent->projects[i]));
            return;
        }
    }
}

static void add_activity(struct text *summary, const struct agent *agent, const json_t *devices)
{
    const json_t *first = json_array_get(devices, 0), *busy = NULL, *device;
    int busy_count = 0;
    size_t i;

    json_array_foreach(devices, i, device) {
        if (text_equal(json_string_at(device, "state"), "computing") && busy_count++ == 0)
            busy = device;
        if (json_string_at(first, "reason")[0] && !json_string_at(device, "reason")[0])
            first = device;
    }
    if (busy)
        text_printf(summary, "Computing %s for %s on %s%s, because %s.",
                    json_string_at(json_object_get(busy, "task"), "app"),
                    json_string_at(json_object_get(busy, "task"), "project"),
                    json_string_at(busy, "title"),
                    busy_count > 1 ? word_printf(" and %d more", busy_count - 1).text : "",
                    agent->host.is_always ? "it runs with --always" : "the machine is idle");
    else if (agent->project_count == 0)
        text_add_string(summary, "Not computing, because no project has been joined; \"lull-agent "
                                 "join LINK\" joins one.");
    else if (!first)
        text_printf(summary,
                    "Not computing, because there is no GPU to use: %s. To compute on the CPU, "
                    "join with --allow cpu and set cpu_threads.",
                    agent->has_scouted ? agent->no_gpu.message : "it is still looking");
    else if (json_string_at(first, "reason")[0])
        text_printf(summary, "Not computing, because %s.", json_string_at(first, "reason"));
    else
        add_hindrance(summary, agent, first);
}

json_t *describe_agent(struct agent *agent)
{
    json_t *devices = json_array(), *projects = json_array();
    const struct station *cpu = station_find(agent, CPU_DEVICE_ID);
    struct text summary = {0};

    for (int i = 0; i < agent->project_count; i++)
        guard_check_time(agent->projects[i]);
    for (int i = 0; i < agent->station_count; i++)
        if (&agent->stations[i] != cpu)
            json_array_append_new(devices, describe_station(&agent->stations[i]));
    if (cpu && cpu->sample.is_present)
        json_array_append_new(devices, describe_station(cpu));
    for (int i = 0; i < agent->project_count; i++)
        json_array_append_new(projects, describe_project(agent->projects[i]));
    add_activity(&summary, agent, devices);
    add_contribution(&summary, projects);
    json_t *json = json_pack("{sb so so so so so so}", "running", true, "summary",
                             json_printable(summary.bytes), "devices", devices, "no_gpu",
                             text_or_null(agent->no_gpu.message), "sources",
                             findings_to_json(agent->findings, HOST_SOURCES), "settings_problem",
                             text_or_null(agent->settings_problem), "projects", projects);
    if (agent->cpu_threads_flag >= 0)
        json_object_set_new(json, "cpu_flag", json_integer(agent->cpu_threads_flag));
    text_free(&summary);
    return json;
}

static void add_absence(struct text *summary, const char *folder, int project_count)
{
    const bool is_closed = owner_is_another(folder), is_usual = folder_is_usual(folder);

    if (service_has_folder(folder))
        text_add_string(summary, "The service is not running; \"" SERVICE_START "\" starts it.");
    else if (project_count || is_closed)
        text_printf(summary, "The agent is not running; \"lull-agent%s%s run\" starts it.",
                    is_usual ? "" : " --dir ", is_usual ? "" : folder);
    if (!project_count && !is_closed)
        text_printf(summary, "%sNo project has been joined; \"lull-agent join LINK\" joins one.",
                    summary->size ? " " : "");
}

bool describe_folder(const char *folder, json_t **status, struct error *err)
{
    struct membership joined[AGENT_MAX_PROJECTS];
    struct text summary = {0};
    struct agent_settings settings;
    struct error problem;
    struct pauses pauses;
    int count;

    if (!formats_check(folder, err) || !memberships_read(folder, joined, &count, err))
        return false;
    json_t *projects = json_array();
    for (int i = 0; i < count; i++) {
        const struct path home = folder_of_project(folder, &joined[i]);
        const struct tally tally = tally_read(home.text);

        json_array_append_new(projects,
                              describe_membership(&joined[i], outbox_count(home.text), &tally));
    }
    pauses_read(folder, &pauses);
    add_absence(&summary, folder, count);
    if (pauses_left_ms(&pauses, "", clock_boot_ms()))
        text_add_string(&summary, " It is also paused.");
    if (count)
        add_contribution(&summary, projects);
    *status = json_pack("{sb ss s[] so}", "running", false, "summary", summary.bytes, "devices",
                        "projects", projects);
    if (!agent_settings_read(folder, &settings, &problem))
        json_object_set_new(*status, "settings_problem", json_printable(problem.message));
    text_free(&summary);
    return true;
}
