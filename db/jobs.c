#include "db/jobs.h"

#include "db/query.h"
#include "db/units.h"

#define SELECT_JOB "SELECT id, batch_id, kind, source_id, done, last FROM job "
#define TASKS_OF_UNITS "(SELECT id FROM task WHERE unit_id BETWEEN ?1 AND ?2)"

static const char *const kind_names[] = {"cancel", "retry", "append", "clear", NULL};

bool db_job_add(struct db *db, struct job_row *job, struct error *err)
{
    return query_insert(
        db, "INSERT INTO job (batch_id, kind, source_id, done, last) VALUES (?, ?, ?, ?, ?)",
        WITH(INT(job->batch_id), TEXT(kind_names[job->kind]), INT(job->source_id), INT(job->done),
             INT(job->last)),
        &job->id, err);
}

static bool read_job(struct rows rows, struct job_row *job, struct error *err)
{
    job->id = 0;
    if (rows_next(&rows)) {
        job->id = rows_int(&rows);
        job->batch_id = rows_int(&rows);
        job->kind = rows_choice(&rows, kind_names);
        job->source_id = rows_int(&rows);
        job->done = rows_int(&rows);
        job->last = rows_int(&rows);
    }
    return rows_end(&rows, err);
}

bool db_job_after(struct db *db, int64_t id, struct job_row *job, struct error *err)
{
    return read_job(query(db,
                          SELECT_JOB "WHERE id > ? AND NOT EXISTS (SELECT 1 FROM job AS earlier "
                                     "WHERE batch_id = job.batch_id AND id < job.id) ORDER BY id",
                          WITH(INT(id))),
                    job, err);
}

bool db_job_of_batch(struct db *db, int64_t batch_id, struct job_row *job, struct error *err)
{
    return read_job(query(db, SELECT_JOB "WHERE batch_id = ? ORDER BY id", WITH(INT(batch_id))),
                    job, err);
}

bool db_job_advance(struct db *db, const struct job_row *job, struct error *err)
{
    return query_change_one(db, "UPDATE job SET done = ?2 WHERE id = ?1",
                            WITH(INT(job->id), INT(job->done)), err);
}

bool db_job_end(struct db *db, const struct job_row *job, struct error *err)
{
    return query_change_one(db, "DELETE FROM job WHERE id = ?", WITH(INT(job->id)), err) &&
           query_run(db,
                     "DELETE FROM batch WHERE id = ?1 AND state = 'abandoned' "
                     "AND NOT EXISTS (SELECT 1 FROM job WHERE batch_id = ?1)",
                     WITH(INT(job->batch_id)), err);
}

static bool delete_units(struct db *db, int64_t first_id, int64_t last_id, struct error *err)
{
    static const char *const statements[] = {
        "DELETE FROM comparison WHERE first_id IN " TASKS_OF_UNITS,
        "DELETE FROM task_file WHERE task_id IN " TASKS_OF_UNITS,
        "DELETE FROM task WHERE unit_id BETWEEN ?1 AND ?2",
        "DELETE FROM dispute WHERE unit_id BETWEEN ?1 AND ?2",
        "DELETE FROM unit_input WHERE unit_id BETWEEN ?1 AND ?2",
        "DELETE FROM unit WHERE id BETWEEN ?1 AND ?2",
    };

    for (size_t i = 0; i < COUNT_OF(statements); i++)
        if (!query_run(db, statements[i], WITH(INT(first_id), INT(last_id)), err))
            return false;
    return true;
}

bool db_batch_clear_some(struct db *db, int64_t batch_id, int64_t most, bool *is_clear,
                         struct error *err)
{
    const struct bound *batch = WITH(INT(batch_id));
    int64_t unit_id, seq;
    bool has_helpers;

    *is_clear = false;
    if (!query_int(db,
                   "SELECT id FROM unit WHERE id > ?1 << 32 AND id < (?1 + 1) << 32 ORDER BY id",
                   batch, &unit_id, err) ||
        !query_int(db, "SELECT seq FROM feed WHERE batch_id = ? ORDER BY seq", batch, &seq, err) ||
        !query_exists(db, "SELECT 1 FROM contribution WHERE batch_id = ?", batch, &has_helpers,
                      err))
        return false;
    if (unit_id)
        return delete_units(db, unit_id, unit_id + most - 1, err);
    if (seq)
        return query_run(db, "DELETE FROM feed WHERE batch_id = ? AND seq < ?",
                         WITH(INT(batch_id), INT(seq + most)), err);
    if (has_helpers)
        return query_run(db,
                         "DELETE FROM contribution WHERE batch_id = ?1 AND account_id IN "
                         "(SELECT account_id FROM contribution WHERE batch_id = ?1 LIMIT ?2)",
                         WITH(INT(batch_id), INT(most)), err);
    *is_clear = true;
    return query_run(db, "DELETE FROM lane WHERE batch_id = ?", batch, err) &&
           query_run(db, "DELETE FROM batch_part WHERE batch_id = ?", batch, err);
}
