/* Choosing who checks a unit. If any host could take an audit from the queue, a liar's friend would
 * be there first. So the server draws a device, and the unit waits for that one alone. */
#pragma once

#include "server/schedule/docket.h"

/* These look at the unit's tasks as they were last read. */

/* Has the unit wait for a witness, if there is one or it already does. `has_waited` says that it
 * has found none before. */
bool witness_summon(struct docket *docket, bool is_disputed, bool has_waited, bool *is_summoned,
                    struct error *err);
/* Has the unit decided anew now and then, in case a witness has come or standings have changed. */
bool witness_await(struct docket *docket, struct error *err);
/* Whether any device at all, or any GPU that is not of this model, might take a task of the unit.
 */
bool witness_fleet_has_another(struct docket *docket);
bool witness_fleet_has_other_model(struct docket *docket, uint64_t model);
/* Decides anew the units whose wait has ended. Each takes one from *budget, and it stops at 0. */
bool witness_review(struct schedule *schedule, int *budget, struct error *err);
