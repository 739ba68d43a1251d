/* When a run ends by itself, and how a job leaves. */
#pragma once

#include "agent/work/agent.h"

/* Starts the clock. Either may be 0, for none. */
struct terms terms_begin(int64_t limit_ms, int64_t workless_ms);
bool terms_are_set(const struct terms *terms);
/* The thread that stops the agent when they are up. It takes the agent. */
void *terms_keep(void *agent);
/* For a job whose stations have stopped, without the lock: hands back all that is unfinished, and
 * gives the reports and their files until that time to go. */
void terms_deliver(struct agent *agent, int64_t stopped_ms);
/* Settles whether the run has failed, once the last sync is over. */
void terms_conclude(struct agent *agent);
/* With the lock, which it lets go of for a moment. A scheduler signals all of a job's processes, in
 * any order, so a program that has just ended may have been cut short, whatever its exit status. */
bool terms_may_have_ended_it(struct agent *agent);

/* These need the lock, and change nothing unless the agent is a job with a time limit. */
bool terms_leave_time(const struct station *station);
/* Cuts a device's wish down to what it can finish. */
void terms_trim_wish(const struct station *station, struct device_request *wish);
/* Whether it can finish that too. */
bool terms_admit(struct station *station, const struct lease *lease);
