/* What a restore must not forget of hosts' conduct. */
#pragma once

#include "db/db.h"

/* Gives a restored database the bars, referees and catches of the one that it replaces, and recalls
 * the work of the devices that it did not know to be barred or caught. Call once it has the hosts.
 */
bool db_carry_blame(struct db *from, struct db *to, struct error *err);
