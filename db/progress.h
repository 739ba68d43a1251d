/* How fast a batch goes, from the times in its feed. */
#pragma once

#include "db/batches.h"

/* Over the last minute, or over its last 20 events if those took longer. It reads some 30 events
 * at most, however many there are. */
bool db_batch_rate(struct db *db, const struct batch_row *batch, int64_t wall_ms,
                   double *units_per_second, struct error *err);
