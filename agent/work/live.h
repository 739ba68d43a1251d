/* The output of a run, from when it is printed until a sync has carried it. Somebody is watching,
 * so that should be soon. The report brings all of it again, so some may be dropped here. All of
 * these need the lock, and do nothing for a task that is not a run. */
#pragma once

#include "agent/work/agent.h"

void live_begin_attempt(struct task *task);
void live_add(struct task *task, int stream, const void *bytes, size_t size);
/* It has been paused, or goes on. */
void live_note_change(struct task *task);
void live_free(struct task *task);

/* Whether the device would begin a run of this project now. */
bool live_takes_run(const struct project *project, const struct station *station);
/* When the project's runs, or a device's readiness for one, give cause to sync. */
int64_t live_due_ms(const struct project *project);
void live_add_pieces(struct project *project, struct sync_request *request);
/* The server has had that request. */
void live_note_sent(struct project *project, const struct sync_request *request);
