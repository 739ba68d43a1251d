/* The trust files that have been published, and what they mean for each bundle. */
#pragma once

#include "common/trust.h"
#include "db/db.h"

/* Of the latest file; both are 0 if there is none. */
struct trust_row {
    int64_t serial, expires_ms;
};

bool db_trust_latest(struct db *db, struct trust_row *row, struct error *err);
/* The present root key, and the latest file if there is one. It works on every released format. */
bool db_trust_load(struct db *db, struct trust *trust, struct error *err);
/* The first file after that serial. It works on every released format. */
bool db_trust_after(struct db *db, int64_t serial, struct signed_trust *source, struct error *err);
/* The file in which the root key with that id handed over, or else the latest. */
bool db_trust_for_root(struct db *db, const char *root_id, struct signed_trust *source,
                       struct error *err);
bool db_trust_add(struct db *db, const struct trust_file *file, struct error *err);
/* Sets every bundle's `distrust`. */
bool db_trust_judge_bundles(struct db *db, const struct trust *trust, struct error *err);
