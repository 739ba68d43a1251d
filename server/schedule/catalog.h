/* Parsed manifests, shared by all threads. Bundles never change, so each is parsed once, and lasts
 * as long as the catalog. */
#pragma once

#include "common/manifest.h"
#include "db/batches.h"

struct catalog;

struct catalog *catalog_new(void);
void catalog_free(struct catalog *catalog);
bool catalog_get(struct catalog *catalog, struct db *db, int64_t bundle_id,
                 const struct manifest **manifest, struct error *err);
/* A unit's batch, and that batch's manifest. */
bool catalog_of_unit(struct catalog *catalog, struct db *db, int64_t unit_id,
                     struct batch_row *batch, const struct manifest **manifest, struct error *err);
/* Ends a manifest sooner: only for a bundle that has been deleted, long after its last batch. It
 * is freed by a later call. */
void catalog_forget(struct catalog *catalog, int64_t bundle_id, int64_t now_ms);
