/* A fleet runs a scenario to its end, in simulated time. */
#pragma once

#include "tests/sim/project.h"

struct findings {
    struct reckoning reckoning;
    int64_t lie_count, withdrawn_count, caught_count, hold_count;
    int64_t honest_caught_count; /* hosts that never lied, and were caught all the same */
    int64_t duration_ms;
};

struct findings run_scenario(const struct scenario *scenario, struct size size);
