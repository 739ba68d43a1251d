/* The project's present state, in numbers. Reading them walks only what is live, never history. */
#pragma once

#include "db/db.h"

struct gauges {
    int64_t hosts_online, tasks_leased, comparisons_pending, batches_open, units_open;
};

bool db_gauges_get(struct db *db, struct gauges *gauges, struct error *err);
