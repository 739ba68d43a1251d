/* What a restore must not forget: who has joined, and how they have done. `from` is the database
 * that is being replaced, of any released format, and `to` the restored one. */
#pragma once

#include "db/db.h"

struct carried_hosts {
    int64_t kept_count, lost_count;
};

/* Gives `to` the volunteers' accounts, hosts and tokens that only `from` has, and sees that it
 * gives out no id that `from` has. A host whose id or name means another in `to` is lost. What
 * `from` has revoked stays so. */
bool db_carry_fleet(struct db *from, struct db *to, struct carried_hosts *hosts, struct error *err);
/* Gives a restored database the bars, referees and catches of the one that it replaces, and recalls
 * the work of the devices that it did not know to be barred or caught. Call once it has the hosts.
 */
bool db_carry_blame(struct db *from, struct db *to, struct error *err);
