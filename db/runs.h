/* What `lull run` needs: hosts by name, and the runs and bundles that are old enough to go. */
#pragma once

#include "db/accounts.h"

#define HOSTS_MOST_NAMED 8

struct named_host {
    int64_t id, account_id;
    char name[NAME_BYTES], account[NAME_BYTES];
};

/* The latest heard host of that name in each account, or only in `account_id` unless that is 0.
 * Ignores the case of ASCII letters. */
bool db_hosts_named(struct db *db, const char *name, int64_t account_id,
                    struct named_host hosts[HOSTS_MOST_NAMED], int *count, struct error *err);

/* The oldest run that was opened before that time, or 0. */
bool db_run_before(struct db *db, int64_t wall_ms, int64_t *batch_id, struct error *err);
/* Fails if the bundle has gone. */
bool db_bundle_note_run(struct db *db, int64_t bundle_id, int64_t wall_ms, struct error *err);
/* Deletes one bundle that no run has used since that time, and gives its id, or 0. */
bool db_bundle_delete_unused(struct db *db, int64_t wall_ms, int64_t *bundle_id, struct error *err);
