/* Runs a plan from its first step to its last, in slices of about 10 ms. Two slices are in flight,
 * so the device has work while the runner sleeps. */
#pragma once

#include "agent/runner/operations.h"

/* Called between slices, with how much of the plan seems to be done. */
typedef void progress_listener(double fraction);

/* Runs steps [first, end). The caller sets the workspace's back end, manifest and addresses; when
 * this returns, the device is idle and the addresses are those after the swaps. */
bool execution_run(struct workspace *space, const struct unit *unit, int first, int end,
                   progress_listener *listener, struct error *err);
