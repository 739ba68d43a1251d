/* What a run of the simulator is made of. */
#pragma once

#include "common/base.h"

/* What the hosts of the gang do. They share all that they know. */
enum plot {
    PLOT_TURN,  /* all give one wrong answer, always, after `honest_tasks` */
    PLOT_PAIRS, /* they lie only about a unit of which they hold two tasks */
    PLOT_ONCE,  /* each lies on its first task after `honest_tasks`, and never again */
};

struct scenario {
    const char *name;
    bool is_adaptive;
    double flaky_share; /* of hosts, each wrong in its own way on a tenth of its tasks */
    double gang_share;
    enum plot plot;
    int honest_tasks;
    int64_t batch_units; /* or 0, for one batch */
    /* Its targets, or -1. */
    int most_wrong;
    double most_tasks_per_unit;
};

struct size {
    int hosts;
    int64_t units;
    uint64_t seed;
};
