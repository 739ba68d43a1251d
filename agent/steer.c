/* `lull-agent pause`, `resume`, `set` and `leave`. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "agent/commands.h"
#include "agent/orders.h"
#include "agent/os/owner.h"
#include "agent/service.h"
#include "agent/settings.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/runner_client.h"

#define PATIENCE_MS 20000

struct steering {
    const struct arguments *arguments;
    struct path folder;
    json_t *status, *request;
    const json_t *device, *project; /* in the status, where one is meant */
};

static json_t *list_devices_here(void)
{
    const struct device cpu = device_of_cpu();
    struct device gpus[HOST_MAX_DEVICES];
    json_t *list = json_array();
    struct error unused;
    int count;

    runner_list_gpus(-1, gpus, &count, &unused);
    for (int i = 0; i < count; i++)
        json_array_append_new(list, device_to_json(&gpus[i]));
    json_array_append_new(list, device_to_json(&cpu));
    return list;
}

static bool names_device(const char *wanted, const json_t *device, size_t place)
{
    const char *id = json_string_at(device, "id");

    if (!text_starts_with(id, "GPU-"))
        return strcasecmp(wanted, id) == 0;
    if (text_equal(wanted, word_printf("%zu", place).text))
        return true;
    return strlen(wanted) > 4 && (strncasecmp(id, wanted, strlen(wanted)) == 0 ||
                                  strncasecmp(id + 4, wanted, strlen(wanted)) == 0);
}

static bool choose_device(struct steering *steering, struct error *err)
{
    const char *wanted = flag_value(steering->arguments, "device");
    json_t *device;
    int count = 0;
    size_t i;

    if (!wanted)
        return true;
    if (!json_is_true(json_object_get(steering->status, "running")))
        json_object_set_new(steering->status, "devices", list_devices_here());
    error_record(err, ERR_NOT_FOUND, "\"%.60s\" does not name one device; there are:", wanted);
    json_array_foreach(json_object_get(steering->status, "devices"), i, device) {
        if (text_equal(json_string_at(device, "kind"), "cpu"))
            error_append(err, "%s cpu", i ? "," : "");
        else
            error_append(err, "%s %zu (%s)", i ? "," : "", i, json_string_at(device, "model"));
        if (names_device(wanted, device, i) && count++ == 0)
            steering->device = device;
    }
    if (i == 0)
        error_append(err, " none");
    if (count == 1)
        json_object_set(steering->request, "device", json_object_get(steering->device, "id"));
    return count == 1;
}

/* A mistyped folder must not look like an agent that has been paused. */
static bool check_joined(const struct steering *steering, struct error *err)
{
    if (!json_is_true(json_object_get(steering->status, "running")) &&
        owner_is_another(steering->folder.text)) {
        err->code = ERR_NOT_FOUND;
        return service_advise_sudo(steering->folder.text, err);
    }
    return json_array_size(json_object_get(steering->status, "projects")) > 0 ||
           error_set(err, ERR_NOT_FOUND, "no project has been joined in %s", steering->folder.text);
}

static bool check_pausable(const struct steering *steering, struct error *err)
{
    return json_has(steering->status, "joining") || check_joined(steering, err);
}

static bool is_same_url(const char *typed, const char *url)
{
    return text_starts_with(typed, url) && strchr("/#", typed[strlen(url)]);
}

/* With NULL, the only one. */
static bool choose_project(struct steering *steering, const char *wanted, struct error *err)
{
    json_t *project;
    int count = 0;
    size_t i;

    if (wanted)
        error_record(err, ERR_NOT_FOUND,
                     "\"%.60s\" does not name one project; give a name, URL or id of:", wanted);
    else
        error_record(err, ERR_USAGE, "say which project, with --project and one of:");
    json_array_foreach(json_object_get(steering->status, "projects"), i, project) {
        const char *id = json_string_at(project, "id"), *name = json_string_at(project, "name"),
                   *url = json_string_at(project, "url");

        error_append(err, "%s %s (%s, %s)", i ? "," : "", name, url, id);
        if ((!wanted || strcasecmp(wanted, name) == 0 || is_same_url(wanted, url) ||
             text_equal(wanted, id)) &&
            count++ == 0)
            steering->project = project;
    }
    if (i == 0)
        return check_joined(steering, err);
    if (count == 1)
        json_object_set(steering->request, "project", json_object_get(steering->project, "id"));
    return count == 1;
}

static bool begin(struct steering *steering, const struct arguments *arguments, const char *command,
                  struct error *err)
{
    *steering = (struct steering){arguments, .request = json_pack("{ss}", "command", command)};
    return folder_choose(arguments, &steering->folder, err) &&
           orders_ask_status(steering->folder.text, &steering->status, err) &&
           choose_device(steering, err);
}

static bool send(const struct steering *steering, bool *was_running, struct error *err)
{
    return orders_send(steering->folder.text, json_incref(steering->request), was_running, err);
}

static bool end(struct steering *steering, bool ok)
{
    json_decref(steering->status);
    json_decref(steering->request);
    return ok;
}

/* Waits until no item of a list in the status has that value. */
static bool await_none(const struct steering *steering, const char *list, const char *key,
                       const char *value, struct error *err)
{
    const int64_t until_ms = clock_monotonic_ms() + PATIENCE_MS;
    json_t *status, *item;
    size_t i;

    while (orders_ask_status(steering->folder.text, &status, err)) {
        bool any = false;

        json_array_foreach(json_object_get(status, list), i, item)
            any |= text_equal(json_string_at(item, key), value);
        json_decref(status);
        if (!any)
            return true;
        if (clock_monotonic_ms() > until_ms)
            return error_set(err, ERR_BUSY,
                             "the agent has the order, but is still carrying it out");
        clock_sleep_ms(25);
    }
    return false;
}

static const char *whom(const struct steering *steering)
{
    if (!steering->device)
        return "Every device";
    return json_string_at(steering->device,
                          json_has(steering->device, "title") ? "title" : "model");
}

static bool pause_work(const struct arguments *arguments, struct error *err)
{
    struct steering steering;
    struct text typed = {0};
    int64_t duration_ms = 0;
    bool was_running;

    for (int i = 0; i < arguments->operand_count; i++)
        text_printf(&typed, "%s%s", i ? " " : "", arguments->operands[i]);
    if (flag_given(arguments, "for"))
        text_printf(&typed, "%s%s", typed.size ? " " : "", flag_value(arguments, "for"));
    bool ok = !typed.bytes || pauses_parse_duration(typed.bytes, &duration_ms, err);
    text_free(&typed);
    if (!ok)
        return false;
    ok = begin(&steering, arguments, "pause", err) && check_pausable(&steering, err);
    if (duration_ms)
        json_object_set_new(steering.request, "duration_ms", json_integer(duration_ms));
    /* So that a script may use the GPU as soon as this returns. */
    ok = ok && send(&steering, &was_running, err) &&
         await_none(&steering, "devices", "state", "leaving", err);
    if (ok && duration_ms)
        log_line("%s is paused for %s.", whom(&steering), word_duration(duration_ms).text);
    else if (ok)
        log_line("%s is paused until \"lull-agent resume\".", whom(&steering));
    return end(&steering, ok);
}

static bool resume_work(const struct arguments *arguments, struct error *err)
{
    struct steering steering;
    bool was_running;
    const bool ok = begin(&steering, arguments, "resume", err) && check_pausable(&steering, err) &&
                    send(&steering, &was_running, err);

    if (ok)
        log_line("%s may compute again, when the machine is idle%s.", whom(&steering),
                 was_running ? "" : " and the agent is running");
    return end(&steering, ok);
}

static void keep_only(json_t *settings, const char *name)
{
    json_t *value = json_incref(json_object_get(settings, name));

    json_object_clear(settings);
    json_object_set_new(settings, name, value);
}

static void say_set(const struct steering *steering, bool was_running)
{
    const char *name = json_string_at(steering->request, "name");
    const char *value = json_string_at(steering->request, "value");

    if (!was_running)
        log_line("Set %s to %s. No agent is running in %s.", name, value, steering->folder.text);
    else if (text_equal(name, "cpu_threads") && json_has(steering->status, "cpu_flag"))
        log_line("Set %s to %s, but the running agent keeps to its --cpu flag.", name, value);
    else
        log_line("Set %s to %s, and the running agent has taken that up.", name, value);
}

static bool show_settings(const struct steering *steering, struct error *err)
{
    const char *wanted =
        steering->arguments->operand_count ? steering->arguments->operands[0] : NULL;
    const char *device_id = json_string_at(steering->request, "device");
    struct agent_settings settings;
    struct text text = {0};
    const char *name;
    json_t *value;

    if (wanted && !agent_settings_check_name(device_id, &wanted, err)) {
        error_append(err, "; to change one, give KEY VALUE");
        return error_recode(err, ERR_USAGE);
    }
    if (!agent_settings_read(steering->folder.text, &settings, err))
        return false;
    json_t *json = agent_settings_to_json(&settings, device_id);
    if (wanted)
        keep_only(json, wanted);
    json_object_foreach(flag_given(steering->arguments, "json") ? NULL : json, name, value) {
        text_clear(&text);
        json_add_text(&text, value);
        command_print("%s = %s", name,
                      json_is_string(value) ? json_string_value(value) : text.bytes);
    }
    if (flag_given(steering->arguments, "json"))
        json_print(json);
    json_decref(json);
    text_free(&text);
    return true;
}

static bool change_setting(struct steering *steering, struct error *err)
{
    const struct arguments *arguments = steering->arguments;
    const char *name = arguments->operands[0];
    const bool is_share = strcasecmp(name, "share") == 0;
    struct text value = {0};
    bool was_running;

    if (is_share ? steering->device != NULL : flag_given(arguments, "project"))
        return error_set(err, ERR_USAGE, "a project has a share, and no other setting of its own");
    if (!is_share &&
        !agent_settings_check_name(json_string_at(steering->request, "device"), &name, err))
        return false;
    /* A schedule need not be quoted, and each word of a list is one program. */
    for (int i = 1; i < arguments->operand_count; i++) {
        const bool needs_comma = value.size && value.bytes[value.size - 1] != ',' &&
                                 text_equal(name, "pause_for_programs");

        text_printf(&value, "%s%s", needs_comma ? ", " : i > 1 ? " " : "", arguments->operands[i]);
    }
    json_object_set_new(steering->request, "name", json_printable(name));
    json_object_set_new(steering->request, "value", json_printable(value.bytes));
    const bool is_plain =
        text_equal(json_string_at(steering->request, "value"), text_string(&value));
    text_free(&value);
    if (!is_plain)
        return error_set(err, ERR_INVALID, "%.60s takes one line of printable text", name);
    if ((is_share && !choose_project(steering, flag_value(arguments, "project"), err)) ||
        !send(steering, &was_running, err))
        return false;
    say_set(steering, was_running);
    return true;
}

static bool set(const struct arguments *arguments, struct error *err)
{
    struct steering steering;

    return end(&steering, begin(&steering, arguments, "set", err) &&
                              (arguments->operand_count < 2 ? show_settings(&steering, err)
                                                            : change_setting(&steering, err)));
}

static bool check_delivered(const struct steering *steering, struct error *err)
{
    const int64_t waiting = json_integer_at(steering->project, "reports_waiting");
    /* The last sync, on leaving, carries reports but not their files. */
    const bool is_stuck = json_integer_at(steering->project, "reports_with_files") ||
                          !json_is_true(json_object_get(steering->status, "running")) ||
                          json_string_at(steering->project, "problem")[0];

    return !waiting || !is_stuck || flag_given(steering->arguments, "force") ||
           error_set(err, ERR_CONFLICT,
                     "%s for %s would be lost. Pause the agent and let it deliver, or add --force",
                     word_count(waiting, "report").text, json_string_at(steering->project, "name"));
}

static bool leave(const struct arguments *arguments, struct error *err)
{
    struct steering steering;
    bool was_running;
    const bool ok =
        begin(&steering, arguments, "leave", err) &&
        choose_project(&steering, arguments->operands[0], err) && check_delivered(&steering, err) &&
        send(&steering, &was_running, err) &&
        await_none(&steering, "projects", "id", json_string_at(steering.project, "id"), err);

    if (ok)
        log_line("Left %s. Its unfinished tasks have gone back, and its files are removed.",
                 json_string_at(steering.project, "name"));
    return end(&steering, ok);
}

#define DEVICE_FLAG                                                                                \
    {                                                                                              \
        "device", "DEVICE", "only this one: its number in \"status\", its UUID, or cpu", false     \
    }

static const struct flag pause_flags[] = {
    {"for", "TIME", "the same as giving the time alone", false}, DEVICE_FLAG, {0}};
static const struct flag resume_flags[] = {DEVICE_FLAG, {0}};
static const struct flag set_flags[] = {DEVICE_FLAG,
                                        {"project", "PROJECT", "whose share to set", false},
                                        {"json", NULL, "print JSON", false},
                                        {0}};
static const struct flag leave_flags[] = {{"force", NULL, "even if reports would be lost", false},
                                          {0}};

const struct command pause_command = {
    "pause",     "[TIME]",  0, 8, "Stop computing, until resumed or for a time such as 2h",
    pause_flags, pause_work};
const struct command resume_command = {"resume",      "",           0,          0,
                                       "End a pause", resume_flags, resume_work};
const struct command set_command = {
    "set",
    "[KEY [VALUE]]",
    0,
    100,
    "Change a setting or a share (\"default\" undoes that), or show the settings",
    set_flags,
    set};
const struct command leave_command = {
    "leave",     "PROJECT", 1, 1, "Stop working for a project, and remove its files",
    leave_flags, leave};
