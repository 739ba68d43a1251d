/* The readings of the machine that may be slow to take, each at its own pace. */
#pragma once

#include "agent/idle/load.h"
#include "agent/idle/power.h"
#include "agent/idle/programs.h"
#include "agent/settings.h"

/* Start from {0}. */
struct machine {
    int64_t looked_ms; /* 0 before the first look */
    struct load load;
    enum power power;
    int cpu_celsius;          /* -1 if unknown */
    int64_t disk_free_bytes;  /* likewise */
    char program[NAME_BYTES]; /* of the owner's list, or "" */
    bool has_desktop;         /* going by its processes */
    struct desktop_process desktop;
    bool is_scheduled;
    struct word opening; /* if not */

    int64_t power_ms, programs_ms, desktop_ms; /* when each was last read */
};

struct machine_wish {
    const char *folder;
    const struct agent_settings *settings;
    int64_t own_cpu_ms;
    bool is_watching;  /* for the owner at all */
    bool is_computing; /* so that news matters sooner */
    bool uses_cpu;
    bool has_changed; /* the settings have, so everything is read now */
};

/* Where /proc, /sys and /dev are: "", or LULL_HOST_ROOT, for a container that is given the host's.
 */
const char *machine_root(void);
/* Call about once a second. */
void machine_look(struct machine *machine, const struct machine_wish *wish);
