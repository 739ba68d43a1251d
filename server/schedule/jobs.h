/* Cancelling, retrying, appending and deleting go in steps, each short enough for one transaction.
 * A job is a row, so it goes on after a restart. */
#pragma once

#include "db/jobs.h"
#include "server/schedule/schedule.h"

/* Adds the job, and takes a step of that batch's jobs at once: a small one is then done. */
bool jobs_start(struct schedule *schedule, struct job_row job, struct error *err);
/* Takes one step. Batches take turns. Sets *has_more if there was one to take. */
bool jobs_work(struct schedule *schedule, bool *has_more, struct error *err);
