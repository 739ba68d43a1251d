/* What other routes ask of the trust file. */
#pragma once

#include "db/bundles.h"
#include "db/trust.h"

/* Fails with ERR_UNTRUSTED, and says why, if agents would not run the bundle now. */
bool api_check_trusted(struct db *db, const struct bundle_row *bundle, struct error *err);
/* In a change that rests on a trust file read earlier: ERR_BUSY if another has come since. */
bool api_check_trust_unchanged(struct db *db, int64_t serial, struct error *err);
