/* The project's running totals, and its fleet by model. Reading them walks nothing but the
 * unfinished batches. */
#pragma once

#include "common/device.h"
#include "db/db.h"

struct presence {
    int64_t online, registered;
};

struct totals {
    int64_t volunteers; /* accounts that have a host */
    struct presence hosts, devices;
    int64_t valid_count, open_count, credit;
};

struct model_row {
    enum device_kind kind;
    char name[NAME_BYTES];
    struct presence devices;
};

bool db_totals_get(struct db *db, struct totals *totals, struct error *err);
/* Either may be negative. */
bool db_totals_add(struct db *db, int64_t valid_count, int64_t credit, struct error *err);
/* Up to `most` of them: those with most devices online first. */
bool db_models(struct db *db, struct model_row *models, int most, int *count, struct error *err);
