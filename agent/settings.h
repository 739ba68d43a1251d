/* The owner's settings, in agent.conf. Lines under a heading such as [GPU-UUID] set that one GPU's
 * limits; any other heading means nothing. */
#pragma once

#include "agent/idle/timetable.h"
#include "common/device.h"
#include "common/file.h"
#include "common/settings.h"

struct device_limits {
    int64_t gpu_percent, max_gpu_celsius, max_gpu_watts, gpu_memory_megabytes;
    int64_t max_launch_ms, max_streams;
};

struct agent_settings {
    int64_t idle_seconds, settle_seconds;
    bool watch_desktop, watch_logins, watch_terminals, watch_gpu, run_on_battery;
    int64_t max_others_cpu_percent, max_others_gpu_percent;
    char schedule[SETTING_TEXT_BYTES], pause_for_programs[SETTING_TEXT_BYTES];
    int64_t cpu_threads, max_cpu_celsius;
    int64_t disk_megabytes, disk_free_megabytes, cache_megabytes, disk_checkpoint_seconds;
    int64_t download_kilobytes_per_second, upload_kilobytes_per_second;
    int64_t work_ahead_seconds, return_after_seconds;
    bool accept_weak_confinement;
    struct device_limits limits;

    struct timetable timetable;
    struct settings_parts parts;
    struct device_limits part_limits[SETTINGS_MAX_PARTS];
};

struct path agent_settings_path(const char *folder);
void agent_settings_preset(struct agent_settings *settings);
/* Writes a commented file, if there is none. */
bool agent_settings_prepare(const char *folder, struct error *err);
/* A missing file gives the defaults. */
bool agent_settings_read(const char *folder, struct agent_settings *settings, struct error *err);
/* Makes *name the setting's own, if there is one such for the device, or with "" for any. */
bool agent_settings_check_name(const char *device_id, const char **name, struct error *err);
/* Changes one line, for one GPU unless `device_id` is "". The value "default" removes it. Nothing
 * is written unless the whole file would then be right, or that mends its first fault: then this
 * still fails, with the next. */
bool agent_settings_change(const char *folder, const char *device_id, const char *name,
                           const char *value, struct error *err);
const struct device_limits *agent_settings_limits(const struct agent_settings *settings,
                                                  const char *device_id);
/* Each setting's name and value, as text. With a device, only those that it can have of its own. */
json_t *agent_settings_to_json(const struct agent_settings *settings, const char *device_id);
