/* Whether one device is free, and how much of it. Reads no clock and no device. */
#pragma once

#include "agent/idle/finding.h"
#include "agent/idle/governor.h"
#include "agent/idle/gpu_use.h"
#include "agent/settings.h"

/* No app needs a longer launch, so one that takes this long is taken to be endless. */
#define LAUNCH_ENDLESS_MS 600000

enum device_source {
    SOURCE_PAUSE,
    SOURCE_GPU_USE,
    SOURCE_HEAT,
    SOURCE_HEALTH,
    DEVICE_SOURCES
};

struct device_sample {
    struct device device;
    bool is_present;
    char trouble[FINDING_BYTES]; /* why it is absent, or why no runner starts on it; or "" */
    int64_t pause_left_ms;
    struct gpu_use use;
    bool is_watched;                   /* `use` is being kept up to date */
    char watch_problem[FINDING_BYTES]; /* why the last look failed, or "" */
    struct governor governor;
};

/* The findings start from {0}, and carry their own history. */
void device_policy_judge(struct finding findings[DEVICE_SOURCES],
                         const struct agent_settings *settings, bool is_always,
                         const struct device_sample *sample, int64_t now_ms);
/* Whether the device may be used only while NVML is being watched. */
bool device_policy_needs_watch(const struct agent_settings *settings, bool is_always,
                               const struct device *device);
/* The memory that tasks may have: if others held none, and as things are. */
int64_t device_policy_most_bytes(const struct agent_settings *settings,
                                 const struct device *device);
int64_t device_policy_free_bytes(const struct agent_settings *settings,
                                 const struct device_sample *sample);
/* The share of the time that it may work. */
int device_policy_percent(const struct agent_settings *settings,
                          const struct device_sample *sample);
int64_t device_policy_launch_ms(const struct agent_settings *settings, const struct device *device,
                                bool has_desktop);
