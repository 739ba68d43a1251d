/* `lull-agent status`: asks the running agent, or else reads its folder. */
#include <inttypes.h>

#include "agent/commands.h"
#include "agent/os/control.h"
#include "agent/work/describe.h"
#include "agent/work/outbox.h"

static bool describe_stopped(const char *folder, json_t **status, struct error *err)
{
    struct membership joined[AGENT_MAX_PROJECTS];
    int count;

    if (!memberships_read(folder, joined, &count, err))
        return false;
    json_t *projects = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(
            projects, describe_membership(
                          &joined[i], outbox_count(folder_of_project(folder, &joined[i]).text)));
    *status = json_pack("{sb s[] so}", "running", false, "devices", "projects", projects);
    return true;
}

static void print_device(const json_t *device)
{
    const json_t *task = json_object_get(device, "task");

    if (json_is_object(task))
        command_print("%s (%s): computing %s for %s, unit %" PRId64
                      " of the batch %s, %.0f%% done.",
                      json_string_at(device, "model"), json_string_at(device, "id"),
                      json_string_at(task, "app"), json_string_at(task, "project"),
                      json_integer_at(task, "unit"), json_string_at(task, "batch"),
                      100 * json_number_value(json_object_get(task, "fraction")));
    else
        command_print("%s (%s): %s.", json_string_at(device, "model"), json_string_at(device, "id"),
                      json_string_at(device, "state"));
    if (json_string_at(device, "problem")[0])
        command_print("  Latest problem: %s", json_string_at(device, "problem"));
}

static void print_project(const json_t *project)
{
    command_print("%s at %s, as %s; the CPU is %sallowed.", json_string_at(project, "name"),
                  json_string_at(project, "url"), json_string_at(project, "account"),
                  json_is_true(json_object_get(project, "allows_cpu")) ? "" : "not ");
    if (json_has(project, "tasks_held"))
        command_print("  %s held, and %s delivered since the agent started.",
                      word_count(json_integer_at(project, "tasks_held"), "task").text,
                      word_count(json_integer_at(project, "reports_delivered"), "report").text);
    if (json_integer_at(project, "reports_waiting"))
        command_print("  %s still to be delivered.",
                      word_count(json_integer_at(project, "reports_waiting"), "report").text);
    if (json_string_at(project, "problem")[0])
        command_print("  Problem: %s", json_string_at(project, "problem"));
}

static void print_status(const json_t *status)
{
    json_t *projects = json_object_get(status, "projects"), *item;
    size_t i;

    if (json_array_size(projects) == 0)
        command_print("No project has been joined; \"lull-agent join LINK\" joins one.");
    else if (!json_is_true(json_object_get(status, "running")))
        command_print("The agent is not running; \"lull-agent run --always\" starts it.");
    json_array_foreach(json_object_get(status, "devices"), i, item)
        print_device(item);
    if (json_string_at(status, "no_gpu")[0])
        command_print("No GPU is in use: %s.", json_string_at(status, "no_gpu"));
    json_array_foreach(projects, i, item)
        print_project(item);
}

static bool run(const struct arguments *arguments, struct error *err)
{
    struct path folder;
    json_t *status;

    if (!folder_choose(arguments, &folder, err) ||
        !(control_ask(folder.text, json_pack("{ss}", "command", "status"), &status, err) ||
          (err->code == ERR_NOT_FOUND && describe_stopped(folder.text, &status, err))))
        return false;
    (flag_given(arguments, "json") ? json_print : print_status)(status);
    json_decref(status);
    return true;
}

static const struct flag flags[] = {{"json", NULL, "print JSON", false}, {0}};

const struct command status_command = {
    "status", "", 0, 0, "Show what the agent is doing, and for whom", flags, run};
