/* A unit's reports, compared each with each. */
#pragma once

#include "server/schedule/docket.h"

/* Start from {docket}, and end with hearing_free. */
struct hearing {
    struct docket *docket;
    struct ballot ballot;
    task_set reported;
    task_set near[UNIT_MAX_LIVE_TASKS]; /* those that each differs from, but only a little */
    bool has_unlike_reports;            /* in any byte */
    bool has_gross_difference;
    struct text difference;  /* the latest found */
    struct tolerance needed; /* for them all */
};

/* Fills the ballot from the unit's tasks, as they were last read. */
bool hearing_open(struct hearing *hearing, struct error *err);
/* Replaces the standings that the tasks were leased with by their devices' present ones. */
bool hearing_find_standings(struct hearing *hearing, struct error *err);
void hearing_free(struct hearing *hearing);
