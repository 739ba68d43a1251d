/* `lull test --check`: runs one unit in the ways that volunteers' machines will, and says what
 * would go wrong there. */
#pragma once

#include "workunits/trial.h"

struct check_options {
    struct runner_options runner;
    const char *why_no_gpu; /* where the runner is for the CPU */
    int64_t max_launch_ms;  /* or 0 for the usual */
    bool as_json;
};

/* Prints the verdicts, and fails if any has a finding. */
bool check_unit(const struct trial_subject *subject, const struct check_options *options,
                struct error *err);
