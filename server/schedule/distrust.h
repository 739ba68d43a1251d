/* What becomes of batches when trust in their bundles changes. */
#pragma once

#include "server/schedule/schedule.h"

/* Called in each change that stores a trust file or a bundle's new signature, once every bundle's
 * `distrust` is up to date: see db_bundle_distrust. */
bool trust_review_batches(struct schedule *schedule, struct error *err);
/* Fails, saying why, if the batch may not be set running. */
bool distrust_check(const struct batch_row *batch, struct error *err);
