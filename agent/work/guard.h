/* Holds a project to its trust file. All of these need the lock. */
#pragma once

#include "agent/work/agent.h"

/* Takes up the trust files that an earlier run kept. */
void guard_start(struct project *project);
/* For the syncer, which lets go of the lock meanwhile: fetches and keeps any later trust file, and
 * ends what that forbids. Until that has worked, the project is given no new work. `serial` is what
 * the server says it has, or 0. */
bool guard_catch_up(struct project *project, struct http *http, int64_t serial, struct error *err);
/* Ends all of a project's work if its trust file has expired. It is quick. Stations call it too, so
 * that a server cannot put that off by keeping the syncer waiting. */
void guard_check_time(struct project *project);
bool guard_takes_work(const struct project *project);
/* Whether a bundle that was admitted earlier may still run. */
bool guard_allows(const struct project *project, const struct trusted_bundle *bundle);
