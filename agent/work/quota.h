/* One quota over all that the agent stores. Tasks claim their files and outputs before they are
 * fetched, checkpoints take what is left, and spare cached files what is left after that. */
#pragma once

#include "agent/work/agent.h"

/* These need the lock. */
/* Lists the files that a task with a unit needs, apart from its manifest. */
int quota_files_of(const struct task *task, struct bundle_file files[MANIFEST_MAX_FILES]);
/* ERR_BUSY means that there may be room later. */
bool quota_claim(struct task *task, struct error *err);
/* On the disk, and in the quota too. */
bool quota_has_room(const struct agent *agent, int64_t size_bytes, struct error *err);
/* Removes spare files until the quota holds, with that much more. Lets go of the lock meanwhile. */
void quota_trim(struct agent *agent, int64_t extra_bytes);
/* Before a download that a task has claimed; likewise. It fails while spare files that are too new
 * to remove fill the quota, as those of tasks that were cancelled may. */
bool quota_make_room(struct agent *agent, int64_t size_bytes, struct error *err);
