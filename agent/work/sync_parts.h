/* What sync.c does before and after its call to the server. All of these need the lock. */
#pragma once

#include "agent/work/agent.h"

/* sync_ask.c */

/* Waits until there is cause to sync. Returns false once the project is stopping. */
bool sync_await_cause(struct project *project);
/* Notes that a sync begins, and makes its request. The caller frees the request's arena. */
void sync_begin_request(struct project *project, struct sync_request *request);

/* sync_take.c */

/* Everything but its leases, which need a trust file that is up to date. */
void sync_take_reply(struct project *project, const struct sync_request *request,
                     const struct sync_reply *reply);
void sync_take_leases(struct project *project, const struct sync_request *request,
                      const struct sync_reply *reply);
