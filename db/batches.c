#include "db/batches.h"

#include "db/query.h"

#define SELECT_BATCH                                                                               \
    "SELECT batch.id, account_id, bundle_id, state, quorum, priority, unit_count, valid_count, "   \
    "failed_count, leased_count, last_seq, retried_seq, trial_units, trial_clock, trial_errors, "  \
    "opened_ms, done_ms, if_exists, fingerprint, target_id, name, app, version, last_problem, "    \
    "is_public, is_adaptive, credit, rtol IS NOT NULL, rtol, atol, withdrawn_count, hold, "        \
    "discord, sound_models, needed_rtol, needed_atol, distrust, is_run, host_id "                  \
    "FROM batch CROSS JOIN bundle ON bundle.id = bundle_id "

const char *const batch_state_names[] = {"filling",   "running", "paused",    "held", "done",
                                         "cancelled", "merged",  "abandoned", NULL};
const char *const hold_names[] = {"trial", "discord", "distrust", NULL};
const char *const if_exists_names[] = {"refuse", "match", "append", NULL};

bool batch_is_unfinished(const struct batch_row *batch)
{
    return batch->state == BATCH_RUNNING || batch->state == BATCH_PAUSED ||
           batch->state == BATCH_HELD;
}

bool db_batch_add(struct db *db, struct batch_row *batch, int64_t now_clock, struct error *err)
{
    return query_insert(db,
                        "INSERT INTO batch (name, account_id, bundle_id, state, quorum, priority, "
                        "trial_units, if_exists, filled_clock, is_public, is_adaptive, credit, "
                        "is_run, host_id) "
                        "VALUES (?, ?, ?, 'filling', ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                        WITH(TEXT(batch->name), INT(batch->account_id), INT(batch->bundle_id),
                             INT(batch->quorum), INT(batch->priority), INT(batch->trial_units),
                             TEXT(if_exists_names[batch->if_exists]), INT(now_clock),
                             INT(batch->is_public), INT(batch->is_adaptive), INT(batch->credit),
                             INT(batch->is_run), INT(batch->host_id)),
                        &batch->id, err) &&
           (!batch->tolerance.given ||
            query_change_one(db, "UPDATE batch SET rtol = ?2, atol = ?3 WHERE id = ?1",
                             WITH(INT(batch->id), REAL(batch->tolerance.relative),
                                  REAL(batch->tolerance.absolute)),
                             err));
}

static bool read_batch(struct rows rows, struct batch_row *batch, struct error *err)
{
    if (rows_next(&rows)) {
        batch->id = rows_int(&rows);
        batch->account_id = rows_int(&rows);
        batch->bundle_id = rows_int(&rows);
        batch->state = rows_choice(&rows, batch_state_names);
        batch->quorum = (int)rows_int(&rows);
        batch->priority = (int)rows_int(&rows);
        batch->unit_count = rows_int(&rows);
        batch->valid_count = rows_int(&rows);
        batch->failed_count = rows_int(&rows);
        batch->leased_count = rows_int(&rows);
        batch->last_seq = rows_int(&rows);
        batch->retried_seq = rows_int(&rows);
        batch->trial_units = rows_int(&rows);
        batch->trial_clock = rows_int(&rows);
        batch->trial_errors = rows_int(&rows);
        batch->opened_ms = rows_int(&rows);
        batch->done_ms = rows_int(&rows);
        batch->if_exists = rows_choice(&rows, if_exists_names);
        batch->fingerprint = (uint64_t)rows_int(&rows);
        batch->target_id = rows_int(&rows);
        rows_copy_text(&rows, batch->name, sizeof batch->name);
        rows_copy_text(&rows, batch->app, sizeof batch->app);
        batch->version = rows_int(&rows);
        rows_copy_text(&rows, batch->last_problem, sizeof batch->last_problem);
        batch->is_public = rows_int(&rows);
        batch->is_adaptive = rows_int(&rows);
        batch->credit = rows_int(&rows);
        batch->tolerance.given = rows_int(&rows);
        batch->tolerance.relative = rows_real(&rows);
        batch->tolerance.absolute = rows_real(&rows);
        batch->withdrawn_count = rows_int(&rows);
        batch->hold = rows_choice(&rows, hold_names);
        batch->discord = (int)rows_int(&rows);
        batch->sound_models = (uint64_t)rows_int(&rows);
        batch->needed.relative = rows_real(&rows);
        batch->needed.absolute = rows_real(&rows);
        rows_copy_text(&rows, batch->distrust, sizeof batch->distrust);
        batch->is_run = rows_int(&rows);
        batch->host_id = rows_int(&rows);
    }
    return rows_end_found(&rows, "batch", err);
}

bool db_batch_get(struct db *db, int64_t id, struct batch_row *batch, struct error *err)
{
    return read_batch(query(db, SELECT_BATCH "WHERE batch.id = ?", WITH(INT(id))), batch, err);
}

bool db_batch_named(struct db *db, const char *name, struct batch_row *batch, struct error *err)
{
    return read_batch(
               query(db, SELECT_BATCH "WHERE name = ? AND opened_ms IS NOT NULL", WITH(TEXT(name))),
               batch, err) ||
           (err->code == ERR_NOT_FOUND &&
            error_set(err, ERR_NOT_FOUND, "there is no batch called %s", name));
}

bool db_batch_before(struct db *db, int64_t id, struct batch_row *batch, struct error *err)
{
    return read_batch(query(db,
                            SELECT_BATCH
                            "WHERE batch.id < ? AND opened_ms IS NOT NULL ORDER BY batch.id DESC",
                            WITH(INT(id))),
                      batch, err);
}

bool db_batches_unfinished(struct db *db, int64_t **ids, int *count, struct error *err)
{
    struct rows rows = query(db,
                             "SELECT id FROM batch INDEXED BY batch_by_state "
                             "WHERE state IN ('running', 'paused', 'held') ORDER BY id",
                             NULL);

    *ids = NULL;
    for (*count = 0; rows_next(&rows); ++*count) {
        *ids = memory_grow(*ids, *count, sizeof **ids);
        (*ids)[*count] = rows_int(&rows);
    }
    return rows_end(&rows, err);
}

bool db_batch_grow(struct db *db, const struct batch_row *batch, int64_t now_clock,
                   struct error *err)
{
    return query_change_one(
        db,
        "UPDATE batch SET unit_count = ?2, fingerprint = ?3, filled_clock = ?4 "
        "WHERE id = ?1 AND state = 'filling'",
        WITH(INT(batch->id), INT(batch->unit_count), INT(batch->fingerprint), INT(now_clock)), err);
}

bool db_batch_save_counts(struct db *db, const struct batch_row *batch, struct error *err)
{
    return query_change_one(db,
                            "UPDATE batch SET valid_count = ?2, failed_count = ?3, "
                            "leased_count = ?4, last_seq = ?5 WHERE id = ?1",
                            WITH(INT(batch->id), INT(batch->valid_count), INT(batch->failed_count),
                                 INT(batch->leased_count), INT(batch->last_seq)),
                            err);
}

bool db_batch_save(struct db *db, const struct batch_row *batch, struct error *err)
{
    return db_batch_save_counts(db, batch, err) &&
           query_change_one(
               db,
               "UPDATE batch SET state = ?2, priority = ?3, unit_count = ?4, retried_seq = ?5, "
               "trial_units = ?6, trial_clock = ?7, opened_ms = ?8, done_ms = ?9, "
               "target_id = ?10, last_problem = ?11, trial_errors = ?12, hold = ?13, "
               "discord = ?14, needed_rtol = ?15, needed_atol = ?16, withdrawn_count = ?17, "
               "sound_models = ?18 WHERE id = ?1",
               WITH(INT(batch->id), TEXT(batch_state_names[batch->state]), INT(batch->priority),
                    INT(batch->unit_count), INT(batch->retried_seq), INT(batch->trial_units),
                    INT(batch->trial_clock), INT_OR_NULL(batch->opened_ms),
                    INT_OR_NULL(batch->done_ms), INT(batch->target_id), TEXT(batch->last_problem),
                    INT(batch->trial_errors), TEXT(hold_names[batch->hold]), INT(batch->discord),
                    REAL(batch->needed.relative), REAL(batch->needed.absolute),
                    INT(batch->withdrawn_count), INT(batch->sound_models)),
               err);
}

bool db_batch_stale(struct db *db, int64_t clock, int64_t *id, struct error *err)
{
    return query_int(db,
                     "SELECT id FROM batch WHERE state IN ('filling', 'merged') AND "
                     "filled_clock <= ?1 AND "
                     "batch.id NOT IN (SELECT source_id FROM job) LIMIT 1",
                     WITH(INT(clock)), id, err);
}

bool db_batch_add_accounts(struct db *db, int64_t batch_id, const struct account_set *accounts,
                           struct error *err)
{
    for (int i = 0; i < accounts->count; i++)
        if (!query_change_one(db, "INSERT INTO batch_account (batch_id, account_id) VALUES (?, ?)",
                              WITH(INT(batch_id), INT(accounts->ids[i])), err))
            return false;
    return true;
}

bool db_batch_accounts(struct db *db, int64_t batch_id, struct account_set *accounts,
                       struct error *err)
{
    struct rows rows =
        query(db, "SELECT account_id FROM batch_account WHERE batch_id = ? ORDER BY account_id",
              WITH(INT(batch_id)));

    for (accounts->count = 0; accounts->count < BATCH_MAX_ACCOUNTS && rows_next(&rows);)
        accounts->ids[accounts->count++] = rows_int(&rows);
    return rows_end(&rows, err);
}

bool db_part_add(struct db *db, const struct part_row *part, struct error *err)
{
    return query_change_one(db,
                            "INSERT INTO batch_part (batch_id, fingerprint, unit_count, "
                            "first_number) VALUES (?, ?, ?, ?)",
                            WITH(INT(part->batch_id), INT(part->fingerprint), INT(part->unit_count),
                                 INT(part->first_number)),
                            err);
}

bool db_part_find(struct db *db, struct part_row *part, struct error *err)
{
    return query_int(db,
                     "SELECT first_number FROM batch_part "
                     "WHERE batch_id = ? AND fingerprint = ? AND unit_count = ?",
                     WITH(INT(part->batch_id), INT(part->fingerprint), INT(part->unit_count)),
                     &part->first_number, err);
}

bool db_part_first_count(struct db *db, int64_t batch_id, int64_t *count, struct error *err)
{
    return query_int(db,
                     "SELECT unit_count FROM batch_part WHERE batch_id = ? AND first_number = 1",
                     WITH(INT(batch_id)), count, err);
}

bool db_lane_admit(struct db *db, struct lane_row *lane, struct error *err)
{
    return query_run(db,
                     "INSERT INTO lane (batch_id, size_class, memory_bytes, fresh_count) "
                     "VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE "
                     "SET memory_bytes = max(memory_bytes, ?3), fresh_count = fresh_count + ?4",
                     WITH(INT(lane->batch_id), INT(lane->size_class), INT(lane->memory_bytes),
                          INT(lane->fresh_count)),
                     err) &&
           query_int(db, "SELECT id FROM lane WHERE batch_id = ? AND size_class = ?",
                     WITH(INT(lane->batch_id), INT(lane->size_class)), &lane->id, err);
}

bool db_lanes_of_batch(struct db *db, int64_t batch_id, struct lane_row **lanes, int *count,
                       struct error *err)
{
    struct rows rows = query(db,
                             "SELECT id, size_class, memory_bytes, fresh_count, begun_wanted, "
                             "turnaround_ms, run_ms FROM lane WHERE batch_id = ? "
                             "ORDER BY size_class DESC",
                             WITH(INT(batch_id)));

    *lanes = NULL;
    for (*count = 0; rows_next(&rows); ++*count) {
        *lanes = memory_grow(*lanes, *count, sizeof **lanes);
        struct lane_row *lane = &(*lanes)[*count];

        lane->batch_id = batch_id;
        lane->id = rows_int(&rows);
        lane->size_class = rows_int(&rows);
        lane->memory_bytes = rows_int(&rows);
        lane->fresh_count = rows_int(&rows);
        lane->begun_wanted = rows_int(&rows);
        lane->turnaround_ms = rows_int(&rows);
        lane->run_ms = rows_int(&rows);
    }
    return rows_end(&rows, err);
}

bool db_lane_save(struct db *db, const struct lane_row *lane, struct error *err)
{
    return query_change_one(db,
                            "UPDATE lane SET fresh_count = ?2, begun_wanted = ?3, "
                            "turnaround_ms = ?4, run_ms = ?5 WHERE id = ?1",
                            WITH(INT(lane->id), INT(lane->fresh_count), INT(lane->begun_wanted),
                                 INT(lane->turnaround_ms), INT(lane->run_ms)),
                            err);
}
