/* What must hold between the rows of batches, units, tasks and the feed. */
#pragma once

#include "db/db.h"

typedef void breach_visitor(void *context, const char *description);

/* Describes the first few breaches of each rule. Call it inside one transaction. */
bool db_check_invariants(struct db *db, breach_visitor *visit, void *context, struct error *err);
