/* Runs: the batches of one unit that `lull run` makes, for one account or one host. A device takes
 * one ahead of its other work, and is called for it by name. */
#pragma once

#include "server/schedule/schedule.h"

/* `lull run` deletes its own run. One that it has left goes after this, whatever its state. */
#define RUN_KEPT_MS (INT64_C(8) * 86400000)
/* So that a large library travels once, however many runs use it. */
#define RUN_BUNDLE_KEPT_MS (INT64_C(14) * 86400000)
#define RUN_MOST_DEVICES 256

/* Whether it is one of those that `lull run` publishes. */
bool runs_own_bundle(const struct manifest *manifest);
bool runs_wake_hosts(struct schedule *schedule, int64_t batch_id, struct error *err);
/* Removes a run or a bundle that is too old, and sets *has_more, if there is one. */
bool runs_sweep(struct schedule *schedule, bool *has_more, struct error *err);
