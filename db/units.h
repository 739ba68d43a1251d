/* Units, and their places in their lanes' queues. */
#pragma once

#include "common/hash.h"
#include "db/db.h"

#define UNIT_ID(batch_id, number) ((batch_id) << 32 | (number))
#define UNIT_BATCH(unit_id) ((unit_id) >> 32)
#define UNIT_NUMBER(unit_id) ((unit_id)&INT64_C(0xffffffff))

/* An open unit's position says what it waits for:
 *
 *   POSITION_SEALED          the report of its first task, before anyone may have another
 *   POSITION_PARKED + device that proven device's next report, to vouch for its only one
 *   minus a stamp            the reports of the tasks that are out; the oldest is nearest 0
 *   POSITION_ASIDE           the same, and no duplicate can help it
 *   a stamp                  more tasks: it has begun, and so comes before the fresh ones
 *   POSITION_FRESH + number  its first task
 */
#define POSITION_SEALED (-(INT64_C(1) << 62))
#define POSITION_PARKED (-(INT64_C(1) << 61))
#define POSITION_OUT (-(INT64_C(1) << 60)) /* minus every stamp is above this */
#define POSITION_ASIDE INT64_C(0)
#define POSITION_FRESH (INT64_C(1) << 62)

enum unit_state {
    UNIT_OPEN,
    UNIT_VALID,
    UNIT_FAILED,
    UNIT_CANCELLED,
};

/* Bits, which are stored. */
enum unit_mark {
    MARK_AUDITED = 1, /* it was drawn for an audit */
    MARK_SUMMONS = 2, /* it has a summons */
    MARK_DISCORD = 4, /* it has been counted as an honest disagreement */
};

/* Start from {0}; the holder frees `spec`. */
struct unit_row {
    int64_t id, lane_id;
    enum unit_state state;
    int wanted;
    int64_t position;
    unsigned marks;
    struct text spec;
};

struct fresh_unit {
    int64_t lane_id;
    const char *spec;
};

/* Their ids follow on from `first_id`. */
bool db_units_add(struct db *db, int64_t first_id, int wanted, const struct fresh_unit *units,
                  int count, struct error *err);
bool db_unit_add_input(struct db *db, int64_t id, const struct hash *sha256, struct error *err);
bool db_unit_get(struct db *db, int64_t id, struct unit_row *unit, struct error *err);
/* The lane's nearest unit on one side of `position`. Its id is 0 if there is none. */
bool db_unit_queued_after(struct db *db, int64_t lane_id, int64_t position, struct unit_row *unit,
                          struct error *err);
bool db_unit_queued_before(struct db *db, int64_t lane_id, int64_t position, struct unit_row *unit,
                           struct error *err);
bool db_unit_queue(struct db *db, int64_t id, int wanted, int64_t position, struct error *err);
bool db_unit_close(struct db *db, int64_t id, enum unit_state state, int64_t seq,
                   struct error *err);
bool db_unit_mark(struct db *db, int64_t id, unsigned marks, struct error *err);
/* Opens a valid unit, at POSITION_ASIDE. */
bool db_unit_withdraw(struct db *db, int64_t id, struct error *err);
/* Opens a failed unit, at POSITION_ASIDE. Its earlier reports and errors stop counting. */
bool db_unit_reopen(struct db *db, int64_t id, struct error *err);
/* Gives `count` fresh units the ids from `to_id` on, in another batch that has the same lanes. */
bool db_units_move(struct db *db, int64_t from_id, int64_t to_id, int64_t count, struct error *err);
