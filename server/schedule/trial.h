/* A batch begins with a few units, spread over it, so that a mistake in it fails those and not a
 * million. The first report with outputs opens it. If they fail, it is held. */
#pragma once

#include "server/schedule/docket.h"

/* A batch of no more units than this has no trial. */
#define TRIAL_UNITS 8
/* From its first lease. Then the trial ends on what is known, so that long tasks, or units that no
 * host can run, hold nothing up. */
#define TRIAL_PATIENCE_MS INT64_C(600000)

/* For a batch whose units are all fresh. */
bool trial_begin(struct schedule *schedule, struct batch *batch, struct error *err);
/* These do nothing unless the batch is on trial. */
void trial_note_lease(struct schedule *schedule, struct batch *batch);
void trial_note_error(struct schedule *schedule, struct batch *batch);
void trial_pass(struct schedule *schedule, struct batch *batch);
/* Adds units to a trial whose tasks are all out and have been silent for a while: the hosts that
 * hold them may never finish. Takes those units from *budget. */
bool trial_widen(struct schedule *schedule, struct batch *batch, int *budget, struct error *err);
/* Call when a unit has failed, and as time passes. */
void trial_review(struct schedule *schedule, struct batch *batch);
