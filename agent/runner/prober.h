/* Carries out the orders of common/probe.h. For a job that has none, it does nothing. */
#pragma once

#include "agent/runner/execution.h"
#include "agent/runner/job.h"

struct prober {
    const struct job *job;
    struct execution *run;
    struct probe_report report;
    struct hash contents[APP_MAX_BUFFERS]; /* of the inputs and tables, at the start */
    bool has_launched;
};

/* Once the job is ready to run, or to go on from its checkpoint. */
bool prober_begin(struct prober *prober, const struct job *job, struct execution *run,
                  struct error *err);
/* Once its plan has ended or paused. Sends the report. */
bool prober_end(struct prober *prober, struct error *err);
