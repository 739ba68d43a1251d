/* What the checks of `lull test --check` share. Each runs the unit with one thing changed, and
 * compares the outputs with those of a baseline. A false return means that checking cannot go on;
 * what is wrong with the app goes in the verdict. */
#pragma once

#include "workunits/check.h"
#include "workunits/verdict.h"

struct checker {
    const struct trial_subject *subject;
    const struct check_options *options;
    const struct app *app;
    const char *title;          /* of the check in hand */
    struct trial first;         /* with the pieces that a volunteer's runner would choose */
    struct trial baseline;      /* with pieces that later runs can repeat, as these orders say: */
    struct probe_orders steady; /* zeros until the first run has ended */
    int64_t patience_ms;        /* for one run */
    json_t *runs;               /* the verdict of the check for plain repetition */
};

/* How a run differs from the baseline, as in "with shorter pieces", and what to do if that tells.
 */
struct variation {
    const char *circumstance, *advice;
};

/* As yet with nothing changed. The orders must last. */
struct trial checker_trial(const struct checker *checker, const struct probe_orders *orders);
/* Runs a trial. If the unit fails or does not end, that is a finding, and *has_run is false. */
bool checker_run(struct trial *trial, struct variation variation, json_t *verdict, bool *has_run,
                 struct error *err);
/* Each output that differs from the baseline's is a finding. */
bool checker_compare(const struct checker *checker, const struct trial *trial,
                     struct variation variation, json_t *verdict, struct error *err);
/* Both of those, and then frees the trial. Its report remains. */
bool checker_try(const struct checker *checker, struct trial *trial, struct variation variation,
                 json_t *verdict, struct error *err);

typedef bool check_function(struct checker *checker, json_t *verdict, struct error *err);
check_function check_inputs, check_launches, check_runs, check_pieces, check_scratch,
    check_checkpoints, check_neighbours, check_devices;
/* One more run like the baseline, for checker->runs. */
bool check_runs_again(struct checker *checker, struct error *err);
