/* What `lull test --check` asks a runner to do differently for one job, and what it hears back. The
 * orders go with the job. The report comes in a pulse, before the outputs or the runner's leaving.
 * An agent never asks. Both structs start from {0}. */
#pragma once

#include "common/app.h"

#define PROBE_KEY "probe"

struct probe_orders {
    int64_t lengths[APP_MAX_STEPS]; /* of each split's pieces; 0 leaves it to the runner */
    bool is_ragged;                 /* pieces are shorter than that, and uneven */
    bool is_backwards;              /* the CPU takes blocks and threads in the opposite order */
    bool times_each;                /* each operation has a slice to itself */
    bool watches_inputs;            /* inputs and tables may be written, and that is reported */
    bool awaits_company;            /* it begins only once a second job is ready to */
    uint64_t poisoned;              /* a bit for each buffer to overwrite wherever it is dead */
    /* The runner saves a checkpoint and leaves: after a kernel's step, or between the passes of a
     * loop with scratch buffers. It does so at the first step that has a 0 here. */
    bool stops;
    int64_t stops_made[APP_MAX_STEPS];
};

struct probe_report {
    int64_t lengths[APP_MAX_STEPS];    /* that each split's pieces grew to */
    int64_t longest_us[APP_MAX_STEPS]; /* of the slices that each step ran in */
    uint64_t written, poisoned;        /* a bit for each buffer */
    bool has_cut;                      /* some split had a second piece */
    bool has_resumed;                  /* from a checkpoint */
    int stop;                          /* the step, if the runner leaves */
};

json_t *probe_orders_to_json(const struct probe_orders *orders);
/* In both of these, whatever is missing or wrong is taken for 0. */
void probe_orders_read(const json_t *json, struct probe_orders *orders);
json_t *probe_report_to_json(const struct probe_report *report);
void probe_report_read(const json_t *json, struct probe_report *report);
