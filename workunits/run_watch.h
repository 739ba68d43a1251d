/* Follows a run that has been submitted: shows its output as it comes, and fetches what it made. */
#pragma once

#include "workunits/run_order.h"
#include "workunits/session.h"

/* After a failure, *has_result says whether the run has a result, which could not be fetched. */
bool run_watch(struct session *session, const char *batch, const char *target,
               const struct run_order *order, int *exit_status, bool *has_result,
               struct error *err);
