/* Units that wait for a device that the server has chosen. */
#pragma once

#include "db/db.h"

struct summons_row {
    int64_t unit_id;
    int64_t device_id; /* or 0, if the unit waits for there to be one */
    int64_t until_clock;
};

/* Replaces any that the unit has. */
bool db_summons_put(struct db *db, const struct summons_row *summons, struct error *err);
bool db_summons_remove(struct db *db, int64_t unit_id, struct error *err);
/* These three set `unit_id` to 0 if there is none. */
bool db_summons_of_unit(struct db *db, int64_t unit_id, struct summons_row *summons,
                        struct error *err);
bool db_summons_of_device(struct db *db, int64_t device_id, struct summons_row *summons,
                          struct error *err);
bool db_summons_ended(struct db *db, int64_t now_clock, struct summons_row *summons,
                      struct error *err);
/* A unit of the batch that waits for there to be a device, and for nothing else; or 0. */
bool db_summons_unanswerable(struct db *db, int64_t batch_id, int64_t *unit_id, struct error *err);
/* Ends the wait of up to a few thousand of the device's, or with 0, of those that have none. */
bool db_summons_hasten(struct db *db, int64_t device_id, struct error *err);
