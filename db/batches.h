/* Batches and their lanes. */
#pragma once

#include "common/protocol.h"
#include "common/record.h"
#include "db/bundles.h"
#include "db/units.h"

enum batch_state {
    BATCH_FILLING,
    BATCH_RUNNING,
    BATCH_PAUSED,
    BATCH_HELD,
    BATCH_DONE,
    BATCH_CANCELLED,
    BATCH_MERGED, /* a submission that repeated or extended another batch */
    BATCH_ABANDONED,
};

/* Why a batch is held. */
enum hold {
    HOLD_TRIAL,
    HOLD_DISCORD,
    HOLD_DISTRUST, /* of its bundle */
};

/* What a submission does if its name is taken. */
enum if_exists {
    IF_EXISTS_REFUSE,
    IF_EXISTS_MATCH, /* nothing, provided that the batch was made from the same units */
    IF_EXISTS_APPEND,
};

extern const char *const batch_state_names[], *const hold_names[], *const if_exists_names[];

struct batch_row {
    int64_t id, account_id, bundle_id;
    enum batch_state state;
    int quorum, priority;
    int64_t unit_count, valid_count, failed_count, leased_count, last_seq, retried_seq;
    int64_t trial_units, trial_clock, trial_errors;
    int64_t opened_ms, done_ms;
    enum if_exists if_exists;
    uint64_t fingerprint;
    int64_t target_id;
    char name[NAME_BYTES], app[NAME_BYTES];
    int64_t version;
    char last_problem[MESSAGE_BYTES];
    bool is_public, is_adaptive; /* db_batch_save leaves these alone */
    int64_t credit;              /* for each task that agreed; nor does it change this */
    struct tolerance tolerance;  /* or this: in place of the app's, for its real fields */
    bool is_run;                 /* or these: see server/schedule/runs.h */
    int64_t host_id;             /* the only one that may take a run, or 0 */
    int64_t withdrawn_count;
    enum hold hold;
    int discord;
    uint64_t sound_models;         /* a bit for each that has agreed with another model */
    struct tolerance needed;       /* what would have passed its honest disagreements */
    char distrust[DISTRUST_BYTES]; /* its bundle's */
};

/* Whether its units may still be decided. */
bool batch_is_unfinished(const struct batch_row *batch);

/* Adds a hidden batch, and sets the row's id. */
bool db_batch_add(struct db *db, struct batch_row *batch, int64_t now_clock, struct error *err);
bool db_batch_get(struct db *db, int64_t id, struct batch_row *batch, struct error *err);
/* These two never see a hidden batch. */
bool db_batch_named(struct db *db, const char *name, struct batch_row *batch, struct error *err);
bool db_batch_before(struct db *db, int64_t id, struct batch_row *batch, struct error *err);
/* The caller frees *ids. */
bool db_batches_unfinished(struct db *db, int64_t **ids, int *count, struct error *err);
/* Saves the count and the fingerprint of a batch that is filling. */
bool db_batch_grow(struct db *db, const struct batch_row *batch, int64_t now_clock,
                   struct error *err);
bool db_batch_save(struct db *db, const struct batch_row *batch, struct error *err);
/* Saves only what every sync may change, which is cheaper. */
bool db_batch_save_counts(struct db *db, const struct batch_row *batch, struct error *err);
/* A submission that has had no piece since `clock`, or 0. */
bool db_batch_stale(struct db *db, int64_t clock, int64_t *id, struct error *err);

#define BATCH_MAX_CREDIT 1000000
#define BATCH_MAX_ACCOUNTS 64

/* The only accounts whose hosts may run a batch, by rising id. If there are none, any may. */
struct account_set {
    int count;
    int64_t ids[BATCH_MAX_ACCOUNTS];
};

bool db_batch_add_accounts(struct db *db, int64_t batch_id, const struct account_set *accounts,
                           struct error *err);
bool db_batch_accounts(struct db *db, int64_t batch_id, struct account_set *accounts,
                       struct error *err);

/* A submission that has gone into a batch. */
struct part_row {
    int64_t batch_id;
    uint64_t fingerprint;
    int64_t unit_count, first_number;
};

bool db_part_add(struct db *db, const struct part_row *part, struct error *err);
/* Sets `first_number` from the other three, or to 0 if there is no such part. */
bool db_part_find(struct db *db, struct part_row *part, struct error *err);
/* How many units a batch was opened with, or 0 if that is not known. */
bool db_part_first_count(struct db *db, int64_t batch_id, int64_t *count, struct error *err);

struct lane_row {
    int64_t id, batch_id, size_class, memory_bytes;
    int64_t fresh_count, begun_wanted;
    int64_t turnaround_ms, run_ms; /* running means, or 0 */
};

/* Finds or adds the lane, raises its memory to the row's, and adds the row's fresh units to its
 * count. Sets only the row's id. */
bool db_lane_admit(struct db *db, struct lane_row *lane, struct error *err);
/* Those of the largest units first. The caller frees *lanes. */
bool db_lanes_of_batch(struct db *db, int64_t batch_id, struct lane_row **lanes, int *count,
                       struct error *err);
bool db_lane_save(struct db *db, const struct lane_row *lane, struct error *err);
