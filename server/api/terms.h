/* A submission's terms: whether it is public or adaptive, and whose hosts may run it. */
#pragma once

#include "common/json.h"
#include "db/batches.h"
#include "db/tokens.h"

/* Finds the accounts that a request's "only" names. */
bool terms_read_only(struct db *db, const json_t *json, struct account_set *only,
                     struct error *err);
/* Adds "account", "public", "adaptive" and "only" to a batch's description. */
bool terms_describe(struct db *db, const struct batch_row *batch, json_t *json, struct error *err);
/* If a batch has the submission's name: whether the caller may add to it or repeat it, and on these
 * terms. Call it in the change that begins the submission, and in the one that opens it. */
bool terms_check(struct db *db, const struct token_row *caller, const struct batch_row *submission,
                 const struct account_set *only, struct error *err);
