/* What this host has contributed to a project, kept in its tally.json. It is only for showing. */
#pragma once

#include "common/error.h"

struct tally {
    int64_t task_count, run_ms;
    int64_t account_id; /* from a sync, for a host that joined before servers told it; or 0 */
};

/* A file that is missing or damaged counts as nothing. */
struct tally tally_read(const char *project_folder);
bool tally_write(const char *project_folder, const struct tally *tally, struct error *err);
