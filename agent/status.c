/* `lull-agent status`: asks the running agent, or else reads its folder. */
#include <inttypes.h>
#include <math.h>

#include "agent/commands.h"
#include "agent/orders.h"
#include "agent/service.h"
#include "common/log.h"

static void print_sources(json_t *sources, bool shows_all)
{
    const char *name;
    json_t *source;

    json_object_foreach(sources, name, source)
        if (shows_all || !text_equal(json_string_at(source, "state"), "off"))
            command_print("  %-9s  %-6s  %s", name, json_string_at(source, "state"),
                          json_string_at(source, "detail"));
}

static void print_task(const char *verb, const json_t *task, int64_t others)
{
    command_print("  %s unit %" PRId64 " of the batch %s for %s, %.0f%% done%s.", verb,
                  json_integer_at(task, "unit"), json_string_at(task, "batch"),
                  json_string_at(task, "project"),
                  100 * json_number_value(json_object_get(task, "fraction")),
                  others > 0 ? word_printf(", and %" PRId64 " more", others).text : "");
}

static void print_device(const json_t *device, size_t place)
{
    const json_t *task = json_object_get(device, "task"),
                 *saved = json_object_get(device, "tasks_saved");
    const bool is_gpu = !text_equal(json_string_at(device, "kind"), "cpu");
    const char *state = json_string_at(device, "state");
    const int64_t percent = json_integer_at(device, "percent");

    command_print("%s", "");
    command_print("%s%s (%s): %s%s.", is_gpu ? word_printf("GPU %zu, ", place).text : "",
                  json_string_at(device, "model"), json_string_at(device, "id"),
                  text_equal(state, "paused") ? "not computing" : state,
                  json_is_object(task) && percent < 100
                      ? word_printf(", %" PRId64 "%% of the time", percent).text
                      : "");
    if (json_is_object(task))
        print_task(word_printf("Running %s:", json_string_at(task, "app")).text, task,
                   json_integer_at(device, "tasks_running") - 1);
    if (json_array_size(saved))
        print_task(json_has(json_array_get(saved, 0), "is_paused_program") ? "Paused:" : "Saved:",
                   json_array_get(saved, 0), (int64_t)json_array_size(saved) - 1);
    if (json_string_at(device, "problem")[0])
        command_print("  Latest problem: %s", json_string_at(device, "problem"));
    print_sources(json_object_get(device, "sources"), is_gpu);
}

static void print_project(const json_t *project)
{
    const json_t *trust = json_object_get(project, "trust");

    command_print("%s", "");
    command_print("%s at %s, as %s, with a share of %" PRId64 "; the CPU is %sallowed.",
                  json_string_at(project, "name"), json_string_at(project, "url"),
                  json_string_at(project, "account"), json_integer_at(project, "share"),
                  json_is_true(json_object_get(project, "allows_cpu")) ? "" : "not ");
    if (json_string_at(project, "programs_problem")[0])
        command_print("  Programs are allowed, but none will run: %s.",
                      json_string_at(project, "programs_problem"));
    else if (json_is_true(json_object_get(project, "allows_programs")))
        command_print("  Programs are allowed.");
    command_print("  Contributed: %s, and %s of work.",
                  word_count(json_integer_at(project, "tasks_contributed"), "task").text,
                  word_duration(json_integer_at(project, "ms_contributed")).text);
    if (json_is_number(json_object_get(project, "credit")))
        command_print("  The account's credit: %.15g.",
                      round(100 * json_number_value(json_object_get(project, "credit"))) / 100);
    if (json_string_at(project, "page")[0])
        command_print("  Your page: %s", json_string_at(project, "page"));
    if (json_has(project, "tasks_held"))
        command_print("  %s held, and %s delivered since the agent started.",
                      word_count(json_integer_at(project, "tasks_held"), "task").text,
                      word_count(json_integer_at(project, "reports_delivered"), "report").text);
    if (json_integer_at(project, "reports_waiting"))
        command_print("  %s still to be delivered.",
                      word_count(json_integer_at(project, "reports_waiting"), "report").text);
    if (json_integer_at(trust, "serial"))
        command_print("  Trust file %" PRId64 ", with the root key %s, holds until %s.",
                      json_integer_at(trust, "serial"), json_string_at(trust, "root"),
                      json_string_at(trust, "expires"));
    if (json_string_at(project, "notice")[0])
        command_print("  The project says: %s", json_string_at(project, "notice"));
    if (json_string_at(project, "problem")[0])
        command_print("  Problem: %s", json_string_at(project, "problem"));
}

static void print_status(const json_t *status)
{
    json_t *item;
    size_t i;

    command_print("%s", json_string_at(status, "summary"));
    if (json_string_at(status, "settings_problem")[0])
        command_print("%s: %s",
                      json_is_true(json_object_get(status, "running"))
                          ? "The settings are as they were before, since"
                          : "It cannot start until this is mended",
                      json_string_at(status, "settings_problem"));
    if (json_string_at(status, "no_gpu")[0] && json_array_size(json_object_get(status, "devices")))
        command_print("No GPU is in use: %s.", json_string_at(status, "no_gpu"));
    if (json_has(status, "sources")) {
        command_print("%s", "");
        command_print("The machine:");
        print_sources(json_object_get(status, "sources"), true);
    }
    json_array_foreach(json_object_get(status, "devices"), i, item)
        print_device(item, i);
    json_array_foreach(json_object_get(status, "projects"), i, item)
        print_project(item);
}

static bool run(const struct arguments *arguments, struct error *err)
{
    struct path folder;
    json_t *status;

    if (!folder_choose(arguments, &folder, err) || !orders_ask_status(folder.text, &status, err))
        return false;
    (flag_given(arguments, "json") ? json_print : print_status)(status);
    json_decref(status);
    if (!flag_given(arguments, "dir") && !service_has_folder(folder.text) && service_is_at_work())
        log_line("That is your own agent, in %s. The service works for a project too: add --dir %s "
                 "to reach it.",
                 folder.text, service_folder());
    return true;
}

static const struct flag flags[] = {{"json", NULL, "print JSON", false}, {0}};

const struct command status_command = {
    "status", "", 0, 0, "Show what the agent is doing and why, and for whom", flags, run};
