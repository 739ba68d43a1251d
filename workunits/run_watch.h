/* Follows a run that has been submitted: shows its output as it comes, and fetches what it made. */
#pragma once

#include "workunits/run_order.h"
#include "workunits/session.h"

struct run_ending {
    int exit_status;
    bool has_result; /* after a failure too, when it could not be fetched */
    bool is_unread;  /* the failure is only that nobody reads its output any more */
};

bool run_watch(struct session *session, const char *batch, const char *target,
               const struct run_order *order, struct run_ending *ending, struct error *err);
