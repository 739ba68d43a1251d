/* Batches, their lanes, and their units. */
#pragma once

#include "common/protocol.h"
#include "db/db.h"

enum batch_state {
    BATCH_FILLING,
    BATCH_RUNNING,
    BATCH_DONE,
    BATCH_ABANDONED,
};

extern const char *const batch_state_names[];

struct batch_row {
    int64_t id, account_id, bundle_id;
    char name[NAME_BYTES];
    enum batch_state state;
    int quorum;
    int64_t unit_count, valid_count, failed_count, last_seq;
    int64_t opened_ms, done_ms;
    char app[NAME_BYTES];
    int64_t version;
    char last_problem[MESSAGE_BYTES];
};

/* Takes the row's name, account, bundle and quorum, and sets its id. */
bool db_batch_add(struct db *db, struct batch_row *batch, int64_t now_clock, struct error *err);
bool db_batch_get(struct db *db, int64_t id, struct batch_row *batch, struct error *err);
/* These two never see a hidden batch. */
bool db_batch_named(struct db *db, const char *name, struct batch_row *batch, struct error *err);
bool db_batch_before(struct db *db, int64_t id, struct batch_row *batch, struct error *err);
bool db_batch_grow(struct db *db, int64_t id, int64_t unit_count, int64_t now_clock,
                   struct error *err);
bool db_batch_open(struct db *db, int64_t id, int64_t wall_ms, struct error *err);
/* Counts a unit that has become valid or has failed, takes a seq for it, and ends the batch if
 * that was its last. */
bool db_batch_count_outcome(struct db *db, int64_t id, bool is_valid, int64_t wall_ms, int64_t *seq,
                            struct error *err);
bool db_batch_note_problem(struct db *db, int64_t id, const char *problem, struct error *err);
/* A hidden batch that has had no piece since `clock`, or 0. */
bool db_batch_stale(struct db *db, int64_t clock, int64_t *id, struct error *err);
/* Deletes some of a hidden batch's units, and the batch once it has none. */
bool db_batch_delete_some(struct db *db, int64_t id, struct error *err);

struct lane_row {
    int64_t id, batch_id, size_class, memory_bytes;
    int64_t bundle_id;
};

/* Finds or adds the lane, and raises its memory to cover the unit. */
bool db_lane_admit(struct db *db, struct lane_row *lane, struct error *err);
/* Moves to the next lane of a running batch that has a queue. Start from {0}; `id` is 0 at the end.
 */
bool db_lane_next(struct db *db, struct lane_row *lane, struct error *err);

#define UNIT_ID(batch_id, number) ((batch_id) << 32 | (number))
#define UNIT_BATCH(unit_id) ((unit_id) >> 32)
#define UNIT_NUMBER(unit_id) ((unit_id)&INT64_C(0xffffffff))
/* Queue positions above this are of units that have never been leased. */
#define POSITION_FRESH (INT64_C(1) << 62)

enum unit_state {
    UNIT_OPEN,
    UNIT_VALID,
    UNIT_FAILED,
};

/* Start from {0}; the holder frees `spec`. */
struct unit_row {
    int64_t id, lane_id;
    enum unit_state state;
    int wanted;
    int64_t position;
    struct text spec;
};

bool db_unit_add(struct db *db, int64_t id, int64_t lane_id, int wanted, const char *spec,
                 struct error *err);
bool db_unit_add_input(struct db *db, int64_t id, const struct hash *sha256, struct error *err);
bool db_unit_get(struct db *db, int64_t id, struct unit_row *unit, struct error *err);
/* The first unit in the lane's queue after `position`. Its id is 0 if there is none. */
bool db_unit_queued_after(struct db *db, int64_t lane_id, int64_t position, struct unit_row *unit,
                          struct error *err);
/* With none wanted, the unit leaves the queue. */
bool db_unit_queue(struct db *db, int64_t id, int wanted, int64_t position, struct error *err);
bool db_unit_close(struct db *db, int64_t id, enum unit_state state, int64_t seq,
                   struct error *err);
