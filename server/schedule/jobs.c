#include "server/schedule/jobs.h"

#include "db/feed.h"
#include "server/schedule/docket.h"
#include "server/schedule/ledger.h"

#define UNITS_A_STEP 512
#define MOVES_A_STEP 2000

typedef bool job_step(struct docket *docket, struct job_row *job, bool *is_done, struct error *err);

static bool cancel_unit(struct docket *docket, struct error *err)
{
    bool ok = docket_read_tasks(docket, err);

    for (int i = 0; ok && i < docket->live.count; i++)
        if (docket->live.tasks[i].row.state == TASK_LEASED)
            ok = docket_cancel_task(docket, &docket->live.tasks[i].row, err);
    return ok && docket_close(docket, UNIT_CANCELLED, 0, err);
}

/* Fresh units have no tasks, and nobody will serve them, so they are left as they are. */
static bool cancel_some(struct docket *docket, struct job_row *job, bool *is_done,
                        struct error *err)
{
    struct batch *batch = docket->batch;
    int place = 0;

    (void)job;
    for (int done = 0; done < UNITS_A_STEP && place < batch->lane_count; done++) {
        docket->lane = &batch->lanes[place];
        if (!db_unit_queued_before(docket->schedule->db, docket->lane->row.id, POSITION_FRESH,
                                   &docket->unit, err) ||
            (docket->unit.id && !cancel_unit(docket, err)))
            return false;
        place += !docket->unit.id;
    }
    *is_done = place == batch->lane_count;
    return true;
}

static bool retry_some(struct docket *docket, struct job_row *job, bool *is_done, struct error *err)
{
    struct db *db = docket->schedule->db;
    struct event_row event = {0};
    bool ok = true;

    for (int done = 0; ok && !*is_done && done < UNITS_A_STEP; done++) {
        ok = db_event_after(db, job->batch_id, job->done, true, &event, err);
        *is_done = !event.seq || event.seq > job->last;
        job->done = event.seq;
        ok = ok && (*is_done || (db_unit_reopen(db, event.unit_id, err) &&
                                 docket_open(docket, event.unit_id, err) &&
                                 docket_queue(docket, docket->batch->row.quorum, err)));
    }
    db_event_free(&event);
    return ok;
}

static bool append_some(struct docket *docket, struct job_row *job, bool *is_done,
                        struct error *err)
{
    struct schedule *schedule = docket->schedule;
    const int64_t count = LESSER(job->last - job->done, MOVES_A_STEP);
    struct batch_row source;

    if (!db_batch_get(schedule->db, job->source_id, &source, err) ||
        !db_units_move(schedule->db,
                       UNIT_ID(source.id, source.unit_count - (job->last - job->done) + 1),
                       UNIT_ID(job->batch_id, job->done + 1), count, err))
        return false;
    job->done += count;
    *is_done = job->done == job->last;
    board_advertise(&schedule->board, docket->batch);
    return true;
}

static bool clear_some(struct docket *docket, struct job_row *job, bool *is_done, struct error *err)
{
    struct schedule *schedule = docket->schedule;

    /* Later, these would write to rows that are gone. */
    return ledger_save(schedule, err) && board_save(&schedule->board, &schedule->news, err) &&
           db_batch_clear_some(schedule->db, job->batch_id, UNITS_A_STEP, is_done, err);
}

static bool take_step(struct schedule *schedule, struct job_row *job, struct error *err)
{
    static job_step *const steps[] = {[JOB_CANCEL] = cancel_some,
                                      [JOB_RETRY] = retry_some,
                                      [JOB_APPEND] = append_some,
                                      [JOB_CLEAR] = clear_some};
    struct docket docket = {.schedule = schedule};
    bool is_done = false;
    const bool ok = board_find(&schedule->board, job->batch_id, &docket.batch, err) &&
                    steps[job->kind](&docket, job, &is_done, err);

    docket_free(&docket);
    return ok &&
           (is_done ? db_job_end(schedule->db, job, err) : db_job_advance(schedule->db, job, err));
}

bool jobs_start(struct schedule *schedule, struct job_row job, struct error *err)
{
    schedule->news.has_job = true;
    return db_job_add(schedule->db, &job, err) &&
           db_job_of_batch(schedule->db, job.batch_id, &job, err) && take_step(schedule, &job, err);
}

bool jobs_work(struct schedule *schedule, bool *has_more, struct error *err)
{
    struct job_row job;

    if (!db_job_after(schedule->db, schedule->last_job_id, &job, err) ||
        (!job.id && !db_job_after(schedule->db, 0, &job, err)))
        return false;
    schedule->last_job_id = job.id;
    *has_more |= job.id != 0;
    return !job.id || take_step(schedule, &job, err);
}
