/* `lull-agent doctor`: tries everything that computing depends on, and says what to mend. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "agent/commands.h"
#include "agent/formats.h"
#include "agent/idle/device_policy.h"
#include "agent/idle/glance.h"
#include "agent/orders.h"
#include "agent/os/owner.h"
#include "agent/service.h"
#include "common/clock.h"
#include "common/process.h"
#include "common/program_client.h"
#include "common/runner_client.h"
#include "common/trust_follow.h"

#define SERVER_PATIENCE_MS 25000

struct visit {
    struct path folder;
    struct agent_settings settings;
    json_t *status, *checks;
    bool is_service, is_running, prints;
    int problem_count, device_count;
};

PRINTF_LIKE(4)
static void note(struct visit *visit, const char *name, bool is_fine, const char *format, ...)
{
    char detail[ERROR_BYTES + FINDING_BYTES];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);
    visit->problem_count += !is_fine;
    json_array_append_new(visit->checks, json_pack("{so sb so}", "name", json_printable(name), "ok",
                                                   is_fine, "detail", json_printable(detail)));
    if (visit->prints)
        command_print("%-7s  %-16s  %s", is_fine ? "ok" : "PROBLEM", name, detail);
}

static void note_sources(struct visit *visit, const char *prefix, json_t *sources)
{
    const char *name;
    json_t *source;

    json_object_foreach(sources, name, source)
        note(visit, word_printf("%s%s", prefix, name).text,
             !json_is_true(json_object_get(source, "needs_fixing")), "%s: %s",
             json_string_at(source, "state"), json_string_at(source, "detail"));
}

static void check_host(struct visit *visit)
{
    struct finding findings[HOST_SOURCES];

    if (visit->is_running) {
        note_sources(visit, "", json_object_get(visit->status, "sources"));
        return;
    }
    glance_at_host(visit->folder.text, &visit->settings, findings);
    if (findings[SOURCE_DESKTOP].needs_fixing && visit->is_service)
        finding_say(
            &findings[SOURCE_DESKTOP], FINDING_BLOCKS,
            "there is a desktop, so the service will need lull-idle, which starts at login");
    else if (findings[SOURCE_DESKTOP].needs_fixing)
        finding_say(&findings[SOURCE_DESKTOP], FINDING_BLOCKS,
                    "there is a desktop, so the agent will need lull-idle running there "
                    "(\"lull-idle autostart\")");
    json_t *sources = findings_to_json(findings, HOST_SOURCES);
    note_sources(visit, "", sources);
    json_decref(sources);
}

/* One source that works is enough, so the others' failures are no problem. */
static void check_this_desktop(struct visit *visit)
{
    struct text output = {0};
    struct path program;
    struct error err = {ERR_INVALID, "it printed no JSON", NULL};
    json_t *json = NULL, *source;
    size_t i;

    if (!getenv("DISPLAY") && !getenv("WAYLAND_DISPLAY"))
        return;
    const char *argv[] = {program.text, "check", "--json", NULL};
    const bool any_works =
        process_find_sibling("lull-idle", &program, &err) && process_run(argv, NULL, &output, &err);
    const char *start = strchr(text_string(&output), '{');
    if (!start || !json_parse(start, strcspn(start, "\n"), &json, &err))
        note(visit, "lull-idle", !visit->settings.watch_desktop, "%s", err.message);
    json_array_foreach(json_object_get(json, "sources"), i, source)
        note(visit, word_printf("lull-idle %s", json_string_at(source, "name")).text,
             any_works || !visit->settings.watch_desktop, "%s: %s",
             json_is_true(json_object_get(source, "works")) ? "works" : "not here",
             json_string_at(source, "detail"));
    json_decref(json);
    text_free(&output);
}

static bool try_runner(const struct visit *visit, const struct device *device, struct error *err)
{
    const struct runner_options options = {
        *device, 1, .accepts_weak_confinement = visit->settings.accept_weak_confinement,
        .tests_itself = true};
    struct runner runner = {0};
    const bool ok = runner_start(&runner, &options, err) &&
                    runner_await_greeting(&runner, PACKET_CONFINED, -1, err);

    runner_stop(&runner);
    return ok;
}

static void look_through_nvml(struct device_sample *sample)
{
    const char *argv[] = {NULL, "watch", sample->device.id, NULL};
    struct runner watcher = {0};
    struct gpu_sample seen;
    struct error err;

    sample->is_watched =
        runner_spawn(&watcher, argv, &err) && runner_await_greeting(&watcher, PACKET_GPU, -1, &err);
    if (sample->is_watched) {
        gpu_sample_from_json(watcher.packet.json, &seen);
        gpu_use_step(&sample->use, &seen, clock_monotonic_ms());
        sample->governor = (struct governor){.celsius = seen.celsius, .watts = seen.watts};
    } else {
        text_copy_printable(sample->watch_problem, sizeof sample->watch_problem, err.message);
    }
    runner_stop(&watcher);
}

static void check_device(struct visit *visit, const char *prefix, const struct device *device)
{
    struct device_sample sample = {*device, .is_present = true};
    struct finding findings[DEVICE_SOURCES] = {0};
    struct pauses pauses;
    struct error err;

    pauses_read(visit->folder.text, &pauses);
    sample.pause_left_ms = pauses_left_ms(&pauses, device->id, clock_boot_ms());
    if (device->kind == DEVICE_CUDA)
        look_through_nvml(&sample);
    if (!try_runner(visit, device, &err))
        text_copy_printable(sample.trouble, sizeof sample.trouble, err.message);
    device_policy_judge(findings, &visit->settings, false, &sample, clock_monotonic_ms());
    if (!sample.trouble[0])
        finding_say(&findings[SOURCE_HEALTH], FINDING_CLEAR, "%s starts a confined runner%s",
                    device->model, device->kind == DEVICE_CUDA ? ", and passes its self-test" : "");
    json_t *sources = findings_to_json(findings, DEVICE_SOURCES);
    note_sources(visit, prefix, sources);
    json_decref(sources);
    visit->device_count++;
}

static bool any_allows(const struct visit *visit, const char *key)
{
    json_t *project;
    size_t i;

    json_array_foreach(json_object_get(visit->status, "projects"), i, project)
        if (json_is_true(json_object_get(project, key)))
            return true;
    return false;
}

/* A running agent is asked instead: it would take a runner of ours for the owner's program. */
static void check_devices(struct visit *visit)
{
    const struct device cpu = device_of_cpu();
    struct device gpus[HOST_MAX_DEVICES];
    struct error err = {0};
    json_t *device;
    int count = 0;
    size_t i;

    json_array_foreach(json_object_get(visit->status, "devices"), i, device) {
        const bool is_cpu = text_equal(json_string_at(device, "kind"), "cpu");

        note_sources(visit, is_cpu ? "cpu " : word_printf("GPU %zu ", i).text,
                     json_object_get(device, "sources"));
        visit->device_count++;
    }
    if (visit->is_running)
        error_record(&err, ERR_SYSTEM, "%s", json_string_at(visit->status, "no_gpu"));
    else if (runner_list_gpus(-1, gpus, &count, &err))
        err.message[0] = '\0';
    for (int k = 0; k < count; k++)
        check_device(visit, word_printf("GPU %d ", k).text, &gpus[k]);
    if (!visit->is_running && visit->settings.cpu_threads)
        check_device(visit, "cpu ", &cpu);
    if (visit->device_count == 1 && err.message[0] && !any_allows(visit, "allows_cpu"))
        note(visit, "cpu", false,
             "no project may use it, and there is no GPU: join again with --allow cpu");
    if (err.message[0])
        note(visit, "GPUs", visit->device_count > 0, "none is in use: %s%s", err.message,
             visit->device_count ? ""
                                 : ". To use the CPU, join with --allow cpu and set cpu_threads");
}

/* Only a problem for an owner who has allowed them. */
static void check_programs(struct visit *visit)
{
    const bool are_allowed = any_allows(visit, "allows_programs");
    struct error err;
    json_t *project;
    size_t i;

    /* The service's unit may forbid what this process can do. */
    json_array_foreach(json_object_get(visit->status, "projects"), i, project) {
        if (json_string_at(project, "programs_problem")[0]) {
            note(visit, "programs", false, "none will run: %s",
                 json_string_at(project, "programs_problem"));
            return;
        }
    }
    if (visit->is_running && visit->is_service && are_allowed)
        note(visit, "programs", true, "the service can confine them");
    else if (program_check_system(&err))
        note(visit, "programs", true, "this system can confine them%s",
             are_allowed ? "" : ", but no project may run any (join --allow programs)");
    else
        note(visit, "programs", !are_allowed, "none will run: %s", err.message);
}

static void check_project(struct visit *visit, const struct membership *membership)
{
    const struct path folder = folder_of_trust(visit->folder.text, membership);
    struct http *http = trust_connect(&membership->link, folder.text);
    struct trust trust = trust_from_link(&membership->link);
    struct error err;
    json_t *reply = NULL;

    if (trust_recall(folder.text, &trust, &err) &&
        (!trust.file || trust_check_current(&trust, clock_wall_ms(), &err)) &&
        http_fetch_json(http,
                        (struct http_call){.path = "/project", .limit_ms = SERVER_PATIENCE_MS},
                        &reply, &err))
        note(visit, "project", true, "%s answers at %s, and knows this host", membership->name,
             membership->link.url.text);
    else
        note(visit, "project", false, "%s: %s", membership->name, err.message);
    json_decref(reply);
    trust_free(&trust);
    http_close(http);
}

static void relay_project(struct visit *visit, const json_t *project)
{
    const char *problem = json_string_at(project, "problem");

    note(visit, "project", !problem[0], "%s: %s", json_string_at(project, "name"),
         problem[0] ? problem : "the agent knows of no trouble");
}

static void check_projects(struct visit *visit)
{
    struct membership joined[AGENT_MAX_PROJECTS];
    struct error err;
    json_t *project;
    int count;
    size_t i;

    /* Another user's agent keeps its tokens to itself, so it is asked. */
    const bool is_closed = owner_is_another(visit->folder.text);
    if (is_closed && !visit->is_running) {
        note(visit, "project", true,
             "not checked: while the agent is not running, that needs root");
    } else if (is_closed && json_array_size(json_object_get(visit->status, "projects"))) {
        json_array_foreach(json_object_get(visit->status, "projects"), i, project)
            relay_project(visit, project);
    } else if (!formats_check(visit->folder.text, &err) ||
               !memberships_read(visit->folder.text, joined, &count, &err)) {
        note(visit, "project", false, "%s", err.message);
    } else if (count == 0) {
        note(visit, "project", false, "none has been joined; \"lull-agent join LINK\" joins one");
    } else {
        for (int k = 0; k < count; k++)
            check_project(visit, &joined[k]);
    }
}

static void check_agent(struct visit *visit)
{
    struct error err;

    if (agent_settings_read(visit->folder.text, &visit->settings, &err)) {
        note(visit, "settings", true, "%s", agent_settings_path(visit->folder.text).text);
    } else {
        note(visit, "settings", false, "%s", err.message);
        agent_settings_preset(&visit->settings);
    }
    if (!orders_ask_status(visit->folder.text, &visit->status, &err)) {
        note(visit, "agent", false, "%s", err.message);
        return;
    }
    visit->is_running = json_is_true(json_object_get(visit->status, "running"));
    note(visit, "agent", visit->is_running || !visit->is_service, "%s",
         json_string_at(visit->status, "summary"));
    if (!visit->is_service && service_is_at_work())
        note(visit, "service", false,
             "it works for a project too, and two agents keep taking the GPUs from each other: "
             "have one leave its projects (--dir %s reaches the service)",
             service_folder());
}

static bool run(const struct arguments *arguments, struct error *err)
{
    struct visit visit = {.prints = !flag_given(arguments, "json")};

    if (!folder_choose(arguments, &visit.folder, err))
        return false;
    visit.is_service = service_has_folder(visit.folder.text);
    visit.checks = json_array();
    check_agent(&visit);
    check_host(&visit);
    check_this_desktop(&visit);
    /* What root can reach says nothing of what the service can. */
    if (visit.is_service && !process_become_owner(visit.folder.text, err))
        note(&visit, "service", false, "%s", err->message);
    check_devices(&visit);
    check_programs(&visit);
    check_projects(&visit);
    json_t *json = json_pack("{sb so}", "ok", visit.problem_count == 0, "checks", visit.checks);
    if (!visit.prints)
        json_print(json);
    json_decref(json);
    json_decref(visit.status);
    return visit.problem_count == 0 ||
           error_set(err, ERR_SYSTEM, "found %s", word_count(visit.problem_count, "problem").text);
}

static const struct flag flags[] = {{"json", NULL, "print JSON", false}, {0}};

const struct command doctor_command = {
    "doctor", "", 0, 0, "Check the idle sources, the GPUs and the servers", flags, run};
