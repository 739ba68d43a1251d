/* Whether the machine as a whole is free. Reads no clock and no file, so a test can replay a day.
 */
#pragma once

#include "agent/idle/desktops.h"
#include "agent/idle/finding.h"
#include "agent/idle/machine.h"

enum host_source {
    SOURCE_DESKTOP,
    SOURCE_LOGINS,
    SOURCE_TERMINALS,
    SOURCE_SCHEDULE,
    SOURCE_BATTERY,
    SOURCE_PROGRAMS,
    SOURCE_CPU_LOAD,
    SOURCE_DISK,
    HOST_SOURCES
};

struct host_sample {
    int64_t now_ms;
    bool is_always; /* --always: only the disk counts */
    struct desktops desktops;
    bool has_logind_view;
    struct logind_view logind;
    struct terminal_news {
        int count;
        int64_t input_ms;
        char name[NAME_BYTES];
    } terminals;
    struct machine machine;
    bool is_dormant; /* nothing is reading the machine, so old readings are no sign of trouble */
};

/* The findings start from {0}, and carry their own history. */
void host_policy_judge(struct finding findings[HOST_SOURCES], const struct agent_settings *settings,
                       const struct host_sample *sample);
bool host_policy_sees_desktop(const struct host_sample *sample);
