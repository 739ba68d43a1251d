/* Work on a batch that is too long for one transaction. */
#pragma once

#include "db/db.h"

enum job_kind {
    JOB_CANCEL,
    JOB_RETRY,
    JOB_APPEND,
    JOB_CLEAR,
};

struct job_row {
    int64_t id, batch_id;
    enum job_kind kind;
    int64_t source_id, done, last;
};

/* Sets the row's id. */
bool db_job_add(struct db *db, struct job_row *job, struct error *err);
/* These two give only a job that no other of its batch comes before, or else set `id` to 0. */
bool db_job_after(struct db *db, int64_t id, struct job_row *job, struct error *err);
bool db_job_of_batch(struct db *db, int64_t batch_id, struct job_row *job, struct error *err);
bool db_job_advance(struct db *db, const struct job_row *job, struct error *err);
/* An abandoned batch goes with its last job. */
bool db_job_end(struct db *db, const struct job_row *job, struct error *err);

/* Deletes up to `most` of a batch's units with all that hangs on them, or else of its events, or
 * else of its accounts' contributions. With none left, deletes its lanes and parts, and sets
 * *is_clear. */
bool db_batch_clear_some(struct db *db, int64_t batch_id, int64_t most, bool *is_clear,
                         struct error *err);
