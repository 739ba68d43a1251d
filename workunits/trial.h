/* Runs a unit here, in a fresh runner that is confined as a volunteer's is. */
#pragma once

#include "common/runner_client.h"
#include "workunits/bundle.h"
#include "workunits/grid.h"
#include "workunits/outcome.h"

#define TRIAL_MAX_COPIES 3

struct trial_subject {
    struct bundle bundle;
    struct grid grid;
    struct unit unit;
};

/* The caller sets the first part, and the rest to 0, and calls trial_free whatever happens. */
struct trial {
    const struct trial_subject *subject;
    struct runner_options options;
    const char *out;     /* the folder for the outputs, or NULL for one that goes with the trial */
    const char *title;   /* beside the progress bar */
    bool echoes_output;  /* what kernels print goes to our stderr */
    int extra_copies;    /* of the unit, for the same runner */
    int64_t patience_ms; /* or 0; past it, the error is ERR_BUSY */
    const struct probe_orders *probe; /* or NULL */
    struct store store;

    struct path scratch;
    struct outcome outcomes[TRIAL_MAX_COPIES]; /* in the order that they came */
    int outcome_count;                         /* 0 if the probe made the runner leave */
    struct probe_report report;
    int64_t run_ms, variable_bytes;
};

struct runner_options trial_cpu_options(void);
/* ERR_UNIT means that the unit failed. It may be called again, for another runner. */
bool trial_run(struct trial *trial, struct error *err);
void trial_free(struct trial *trial);
