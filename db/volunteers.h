/* What each account has done, as anyone may see it. Nothing here names a host. */
#pragma once

#include "common/device.h"
#include "db/batches.h"

struct contribution {
    int64_t account_id, batch_id, agreed_count;
};

/* Adds its count, which may be negative, to the stored one. */
bool db_contribution_add(struct db *db, const struct contribution *contribution, struct error *err);

struct score {
    int64_t account_id, credit, agreed_count;
};

/* Of all that have credit and are not barred as a whole, in no order. This reads every account.
 * The caller frees *scores. */
bool db_scores(struct db *db, struct score **scores, int *count, struct error *err);

struct volunteer_row {
    struct score score;
    char name[NAME_BYTES];
    int64_t created_ms;
    bool is_barred;
};

/* An account with no host is not found: staff have those. */
bool db_volunteer_get(struct db *db, int64_t account_id, struct volunteer_row *volunteer,
                      struct error *err);

struct volunteer_device {
    int64_t id, credit, agreed_count;
    enum device_kind kind;
    char model[NAME_BYTES];
    bool is_online;
};

/* Up to `most` that are present or have done work, on the account's `most` newest hosts: those that
 * are online first. *has_more says that some may have been left out. */
bool db_volunteer_devices(struct db *db, int64_t account_id, struct volunteer_device *devices,
                          int most, int *count, bool *has_more, struct error *err);
/* Its part in public batches, newest first. Only its latest 1,000 batches are looked at. */
bool db_volunteer_batches(struct db *db, int64_t account_id, struct contribution *contributions,
                          int most, int *count, struct error *err);
