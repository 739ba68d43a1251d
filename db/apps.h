/* The published apps, as researchers list them. */
#pragma once

#include "db/bundles.h"

struct app_card {
    struct bundle_row latest;
    int64_t published_ms;
    char distrust[DISTRUST_BYTES], description[1024];
};

/* The first by name after `name`, other than what `lull run` publishes. */
bool db_app_after(struct db *db, const char *name, struct app_card *app, struct error *err);
