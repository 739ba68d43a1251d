/* A restore never takes the trust file back, where the database that it replaces can be read. */
#pragma once

#include "db/trust.h"

/* Gives `to` the later trust files that `from` has, and the signatures that its bundles need under
 * them. After a failure, `to` is sound and has as many as could be read. */
bool trust_carry(struct db *from, struct db *to, struct error *err);
