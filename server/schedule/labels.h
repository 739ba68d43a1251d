/* Labels on the server. They are the last member of a unit's stored spec, which a lease leaves out.
 * A batch's labels are those that its first unit names: any other unit has some or all of them. */
#pragma once

#include "common/label.h"
#include "db/db.h"

/* Adds a unit's labels to the spec that `specs` ends with. `values` holds one for each of `names`,
 * from `first` on. */
bool labels_store(struct text *specs, const json_t *names, const json_t *values, size_t first,
                  struct error *err);
/* The names of a batch's labels, in order, as a list that the caller releases. It reads one row. */
bool labels_of_batch(struct db *db, int64_t batch_id, json_t **names, struct error *err);
/* Fails with ERR_CONFLICT unless the batch has each of these labels. */
bool labels_check_known(struct db *db, int64_t batch_id, const json_t *names, struct error *err);
