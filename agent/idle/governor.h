/* Finds the share of the time that a device may work, to stay within a temperature and a power. It
 * does no I/O. Start from {0}. */
#pragma once

#include "common/base.h"

/* A reading is -1 where it is unknown, and a limit 0 where there is none. */
struct governor_input {
    int celsius, watts;
    int64_t max_celsius, max_watts;
    bool is_working;
};

struct governor {
    double rest_percent;
    bool is_overwhelmed; /* resting does not suffice, so the device should be left */
    int celsius, watts;  /* the latest; watts as a mean */

    /* The rest is private. */
    int64_t stepped_ms;
    double watts_sum;
    int watts_count, vain_steps;
    bool has_worked; /* since the last step */
};

/* Takes a reading. While the device works, the share moves once a second. */
void governor_step(struct governor *governor, const struct governor_input *input, int64_t now_ms);
int governor_percent(const struct governor *governor);
