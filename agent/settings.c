#include "agent/settings.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/channel.h"

#define GPU_PREFIX "GPU-"
/* A heading may give just the start of a UUID. */
#define LEAST_HEADING_CHARACTERS 8
#define DAY_SECONDS 86400
#define MOST_MEGABYTES 100000000
#define AT(field) offsetof(struct agent_settings, field)
#define NUMBER(field, preset, least, greatest, help)                                               \
    {                                                                                              \
#field, SETTING_NUMBER, AT(field), #preset, help, least, greatest, NULL, NULL, false       \
    }
#define LIMIT(field, preset, least, greatest, help)                                                \
    {                                                                                              \
#field, SETTING_NUMBER, AT(limits.field), #preset, help, least, greatest, NULL, NULL,      \
            false                                                                                  \
    }
#define SWITCH(field, preset, help)                                                                \
    {                                                                                              \
#field, SETTING_SWITCH, AT(field), #preset, help, 0, 0, NULL, NULL, false                  \
    }

static bool check_schedule(const char *text, struct error *err)
{
    struct timetable unused;

    return timetable_parse(text, &unused, err);
}

/* The limits come last, so that the table's end serves for one GPU's part. */
static const struct setting table[] = {
    NUMBER(idle_seconds, 180, 0, DAY_SECONDS,
           "How long the keyboard, the mouse and all terminals must have been left alone."),
    NUMBER(settle_seconds, 30, 0, DAY_SECONDS,
           "How long to wait after other programs have stopped using the CPU or the GPU."),
    SWITCH(watch_desktop, yes, "Leave at any input on a desktop. That takes lull-idle."),
    SWITCH(watch_logins, yes, "Leave when somebody logs in or unlocks, and before sleep."),
    SWITCH(watch_terminals, yes, "Leave at any input on a console, in a terminal or over SSH."),
    SWITCH(watch_gpu, yes, "Leave a GPU when another program starts on it, or gives it work."),
    NUMBER(max_others_gpu_percent, 10, 0, 100, "Work of others' up to this much does not count."),
    NUMBER(max_others_cpu_percent, 50, 0, 100,
           "Leave while other programs use more than this much of all the CPU. 100 never does."),
    SWITCH(run_on_battery, no, "Compute on battery power too."),
    {"schedule", SETTING_TEXT, AT(schedule), "always",
     "When to compute, in local time, as in: mon-fri 22:00-07:00, sat-sun", .check = check_schedule,
     .is_list = true},
    {"pause_for_programs", SETTING_TEXT, AT(pause_for_programs), "",
     .help = "Leave while any of these is running, as in: blender, obs, Game.exe", .is_list = true},
    NUMBER(
        cpu_threads, 0, 0, CPU_MAX_THREADS,
        "Also use this many CPU threads, at idle priority, for projects joined with --allow cpu."),
    NUMBER(max_cpu_celsius, 85, 0, 120, "Rest the CPU to keep it this cool. 0 is no limit."),
    NUMBER(disk_megabytes, 20480, 1, MOST_MEGABYTES,
           "The most to store, of bundles, inputs, outputs and checkpoints together."),
    NUMBER(disk_free_megabytes, 256, 0, MOST_MEGABYTES,
           "Pause rather than leave less than this free on the disk."),
    NUMBER(cache_megabytes, 2048, 0, MOST_MEGABYTES,
           "How much to keep of each project's bundles and inputs once no task needs them."),
    NUMBER(disk_checkpoint_seconds, 60, 1, DAY_SECONDS,
           "How often a running task's checkpoint goes from memory to disk. Large ones go less\n"
           "often, to spare the disk."),
    NUMBER(download_kilobytes_per_second, 0, 0, MOST_MEGABYTES,
           "For all projects' files together. 0 is no limit."),
    NUMBER(upload_kilobytes_per_second, 0, 0, MOST_MEGABYTES, "Likewise."),
    NUMBER(work_ahead_seconds, 10, 1, DAY_SECONDS,
           "How much work to hold for each device, so that it need not wait for the network."),
    NUMBER(return_after_seconds, 120, 0, DAY_SECONDS,
           "After a pause this long, tasks that have not begun go back for others to do."),
    SWITCH(accept_weak_confinement, no,
           "Use a GPU even where the kernel has no Landlock. The runner still has no network and\n"
           "starts no process, but code that broke out of the GPU's driver could use your files."),
    LIMIT(gpu_percent, 100, 1, 100,
          "The share of the time that a GPU works. One GPU can have a value of its own for this\n"
          "and for those below: \"lull-agent set NAME VALUE --device N\"."),
    LIMIT(max_gpu_celsius, 80, 0, 120, "Rest a GPU to keep it this cool. 0 is no limit."),
    LIMIT(max_gpu_watts, 0, 0, 10000, "Rest a GPU to keep its mean power to this. 0 is no limit."),
    LIMIT(gpu_memory_megabytes, 0, 0, MOST_MEGABYTES,
          "The most of a GPU's memory for tasks' buffers. 0 is all that is free."),
    LIMIT(max_launch_ms, 0, 0, 1000 * (int64_t)DAY_SECONDS,
          "Work whose single launches take longer is handed back. 0 is 2 seconds on the GPU of\n"
          "a machine with a desktop, and otherwise 10 minutes."),
    LIMIT(max_streams, 32, 1, RUNNER_MAX_LANES, "The most small units to run side by side."),
    {0},
};

static const struct setting *limits_table(void)
{
    const struct setting *setting = table;

    while (setting->offset < AT(limits))
        setting++;
    return setting;
}

/* Under [1] or [GPU 1], a limit would hold for every GPU, and under [GPU-1] for none. */
static bool check_heading(const char *heading, const char *name, struct error *err)
{
    const struct setting *setting;

    if (!strpbrk(heading, "0123456789") || !settings_find(limits_table(), name, &setting, err) ||
        (strncasecmp(heading, GPU_PREFIX, strlen(GPU_PREFIX)) == 0 &&
         strlen(heading) >= LEAST_HEADING_CHARACTERS))
        return true;
    return error_set(err, ERR_INVALID,
                     "[%.50s] does not name a GPU. Give its id from \"lull-agent status\", as in "
                     "[GPU-44ca3f4e]",
                     heading);
}

struct path agent_settings_path(const char *folder)
{
    return path_join(folder, "agent.conf");
}

void agent_settings_preset(struct agent_settings *settings)
{
    *settings = (struct agent_settings){0};
    settings_preset(table, settings);
}

bool agent_settings_prepare(const char *folder, struct error *err)
{
    const struct path path = agent_settings_path(folder);
    struct agent_settings settings;

    agent_settings_preset(&settings);
    return file_exists(path.text) ||
           settings_write(
               path.text,
               "The settings of lull-agent. Changes take effect within a second or two.\n"
               "A setting that is commented out shows its default.",
               table, &settings, err);
}

static bool parse(const struct settings_file *file, struct agent_settings *settings,
                  struct error *err)
{
    struct agent_settings part;

    agent_settings_preset(settings);
    if (!settings_parse(file, NULL, table, settings, &settings->parts, err))
        return false;
    for (int i = 0; i < settings->parts.count; i++) {
        part.limits = settings->limits;
        if (!settings_parse(file, settings->parts.names[i], limits_table(), &part, NULL, err))
            return false;
        settings->part_limits[i] = part.limits;
    }
    for (char *at = settings->pause_for_programs; (at = strchr(at, ';'));)
        *at = ',';
    return timetable_parse(settings->schedule, &settings->timetable, err);
}

bool agent_settings_read(const char *folder, struct agent_settings *settings, struct error *err)
{
    const struct path path = agent_settings_path(folder);
    struct settings_file file = {path.text, .part_prefix = GPU_PREFIX,
                                 .check_heading = check_heading};
    const bool ok =
        (!file_exists(path.text) || settings_load(&file, err)) && parse(&file, settings, err);

    text_free(&file.text);
    return ok;
}

/* Whether the file's first fault is in that setting's value. */
static bool is_first_fault(const struct settings_file *file, const char *name)
{
    const struct setting *setting;
    struct agent_settings unused;
    struct error fault;

    return settings_find(table, name, &setting, &fault) && !parse(file, &unused, &fault) &&
           fault.culprit == setting;
}

/* An edit must leave the file right, unless it mends the first of several faults. */
static bool edit(struct settings_file *file, const char *device_id, const char *name,
                 const char *value, struct error *err)
{
    const bool was_at_fault = is_first_fault(file, name);
    struct agent_settings scratch;

    return settings_edit(file, device_id[0] ? device_id : NULL,
                         device_id[0] ? limits_table() : table, name, value, &scratch, err) &&
           (parse(file, &scratch, err) || (was_at_fault && !is_first_fault(file, name)));
}

bool agent_settings_check_name(const char *device_id, const char **name, struct error *err)
{
    const struct setting *setting;

    if (!settings_find(table, *name, &setting, err))
        return false;
    *name = setting->name;
    return !device_id[0] || setting >= limits_table() ||
           error_set(err, ERR_INVALID, "%s is for the whole machine, not for one GPU", *name);
}

bool agent_settings_change(const char *folder, const char *device_id, const char *name,
                           const char *value, struct error *err)
{
    const struct path path = agent_settings_path(folder);
    struct settings_file file = {path.text, .part_prefix = GPU_PREFIX,
                                 .check_heading = check_heading};
    struct path target;

    if (!agent_settings_check_name(device_id, &name, err))
        return false;
    if (device_id[0] && !(text_starts_with(device_id, GPU_PREFIX) && text_is_name(device_id)))
        return error_set(err, ERR_INVALID, "only a GPU has settings of its own");
    const bool ok =
        agent_settings_prepare(folder, err) && settings_load(&file, err) &&
        edit(&file, device_id, name, strcasecmp(value, "default") ? value : NULL, err) &&
        /* It may be a link, to where the owner keeps such files. */
        file_write(realpath(path.text, target.text) ? target.text : path.text, file.text.bytes,
                   file.text.size, 0644, err) &&
        (parse(&file, &(struct agent_settings){0}, err) ||
         error_prefix(err, "%s has been mended, but the file has another fault", name));
    text_free(&file.text);
    return ok;
}

const struct device_limits *agent_settings_limits(const struct agent_settings *settings,
                                                  const char *device_id)
{
    const struct device_limits *limits = &settings->limits;
    size_t longest = 0;

    for (int i = 0; i < settings->parts.count; i++) {
        const char *heading = settings->parts.names[i];
        const size_t size = strlen(heading);

        if (size > longest && strncasecmp(heading, device_id, size) == 0 &&
            (size >= LEAST_HEADING_CHARACTERS || !device_id[size])) {
            limits = &settings->part_limits[i];
            longest = size;
        }
    }
    return limits;
}

json_t *agent_settings_to_json(const struct agent_settings *settings, const char *device_id)
{
    struct agent_settings shown = *settings;
    json_t *json = json_object();
    struct text value = {0};

    shown.limits = *agent_settings_limits(settings, device_id);
    for (const struct setting *at = device_id[0] ? limits_table() : table; at->name; at++) {
        text_clear(&value);
        settings_add_value(&value, at, &shown);
        json_object_set_new(json, at->name,
                            at->kind == SETTING_NUMBER
                                ? json_integer(strtoll(text_string(&value), NULL, 10))
                                : json_printable(text_string(&value)));
    }
    text_free(&value);
    return json;
}
