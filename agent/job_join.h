/* How a job becomes a host of its link's account, through waits that a signal or its limit ends. */
#pragma once

#include "agent/job.h"

/* `allowed` is as for --allow, or NULL to keep what was. At a signal to stop, or at `end_at_ms`
 * unless that is 0, this ends the job and the process. */
bool job_join(struct job *job, const struct link *link, const char *allowed, int64_t end_at_ms,
              struct error *err);
