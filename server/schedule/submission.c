#include "server/schedule/submission.h"

#include <inttypes.h>

#include "server/schedule/control.h"
#include "server/schedule/jobs.h"
#include "server/schedule/labels.h"
#include "server/schedule/trial.h"

static bool refuse_name(const struct batch_row *batch, const char *difference, struct error *err)
{
    return error_set(err, ERR_CONFLICT, "there is already a batch called %s%s", batch->name,
                     difference);
}

static bool refuse_change(const struct batch_row *submission, const char *setting,
                          struct error *err)
{
    if (submission->if_exists == IF_EXISTS_APPEND)
        return error_set(err, ERR_CONFLICT, "%s began with %s, and that cannot change",
                         submission->name, setting);
    return error_set(err, ERR_CONFLICT, "there is already a batch called %s, with %s",
                     submission->name, setting);
}

/* Finds the batch that has the submission's name, if they fit together. Its id is 0 if there is
 * none, and none is needed. */
static bool find_target(struct schedule *schedule, const struct batch_row *submission,
                        struct batch_row *target, struct error *err)
{
    const struct manifest *theirs, *ours;
    char distrust[DISTRUST_BYTES];

    target->id = 0;
    if (!db_bundle_distrust(schedule->db, submission->bundle_id, distrust, err))
        return false;
    if (distrust[0])
        return error_set(err, ERR_CONFLICT, "that bundle may not run, because %s", distrust);
    if (!db_batch_named(schedule->db, submission->name, target, err))
        return err->code == ERR_NOT_FOUND && submission->if_exists != IF_EXISTS_APPEND &&
               control_check_room(schedule, err);
    if (submission->if_exists == IF_EXISTS_REFUSE)
        return refuse_name(target, "", err);
    if (!catalog_get(schedule->catalog, schedule->db, target->bundle_id, &theirs, err) ||
        !catalog_get(schedule->catalog, schedule->db, submission->bundle_id, &ours, err))
        return false;
    if (target->state == BATCH_CANCELLED)
        return error_set(err, ERR_CONFLICT, "%s has been cancelled: delete it, or use another name",
                         target->name);
    if (!hash_equal(&theirs->id, &ours->id))
        return refuse_change(
            submission, word_printf("%.63s version %" PRId64, target->app, target->version).text,
            err);
    return target->quorum == submission->quorum ||
           refuse_change(submission, word_printf("quorum %d", target->quorum).text, err);
}

static bool check_may_grow(struct schedule *schedule, const struct batch_row *target,
                           int64_t unit_count, struct error *err)
{
    if (target->unit_count + unit_count > BATCH_MAX_UNITS)
        return error_set(err, ERR_CONFLICT,
                         "%s would have more than the limit of %" PRId64 " units", target->name,
                         BATCH_MAX_UNITS);
    return target->state != BATCH_DONE || control_check_room(schedule, err);
}

bool submission_begin(struct schedule *schedule, struct batch_row *batch, struct error *err)
{
    struct batch_row target;
    int64_t first_count;

    if (!find_target(schedule, batch, &target, err))
        return false;
    if (target.id && batch->if_exists == IF_EXISTS_MATCH) {
        if (!db_part_first_count(schedule->db, target.id, &first_count, err))
            return false;
        if (!first_count || (batch->unit_count && batch->unit_count != first_count))
            return refuse_name(
                &target,
                first_count ? ", with other units"
                            : ", from a version of lull that kept no fingerprint of its units",
                err);
    }
    return (batch->if_exists != IF_EXISTS_APPEND || check_may_grow(schedule, &target, 0, err)) &&
           db_batch_add(schedule->db, batch, schedule->now_clock, err);
}

static struct part_row part_of(const struct batch_row *submission, int64_t batch_id,
                               int64_t first_number)
{
    return (struct part_row){batch_id, submission->fingerprint, submission->unit_count,
                             first_number};
}

static bool open_as_new(struct schedule *schedule, struct batch *batch, struct error *err)
{
    const struct part_row part = part_of(&batch->row, batch->row.id, 1);

    batch->row.state = BATCH_RUNNING;
    batch->row.opened_ms = schedule->wall_ms;
    board_advertise(&schedule->board, batch);
    return db_part_add(schedule->db, &part, err) &&
           (!batch->row.trial_units || trial_begin(schedule, batch, err));
}

static bool check_labels_fit(struct db *db, int64_t source_id, int64_t target_id, struct error *err)
{
    json_t *names;
    const bool ok = labels_of_batch(db, source_id, &names, err) &&
                    labels_check_known(db, target_id, names, err);

    json_decref(names);
    return ok;
}

/* The target counts the new units at once. A job then brings them over. */
static bool append(struct schedule *schedule, const struct batch *source, struct batch *target,
                   struct error *err)
{
    const int64_t old_count = target->row.unit_count;
    const struct part_row part = part_of(&source->row, target->row.id, old_count + 1);

    if (!check_may_grow(schedule, &target->row, source->row.unit_count, err) ||
        !check_labels_fit(schedule->db, source->row.id, target->row.id, err))
        return false;
    board_alter(&schedule->board, target);
    for (int i = 0; i < source->lane_count; i++) {
        struct lane_row lane = source->lanes[i].row;

        lane.batch_id = target->row.id;
        if (!db_lane_admit(schedule->db, &lane, err))
            return false;
    }
    target->row.unit_count += source->row.unit_count;
    target->row.state = target->row.state == BATCH_DONE ? BATCH_RUNNING : target->row.state;
    target->row.done_ms = 0;
    return board_reread_lanes(&schedule->board, target, err) &&
           db_part_add(schedule->db, &part, err) &&
           jobs_start(schedule,
                      (struct job_row){0, target->row.id, JOB_APPEND, source->row.id, old_count,
                                       target->row.unit_count},
                      err);
}

static bool merge(struct schedule *schedule, struct batch *source, const struct batch_row *target,
                  bool *is_repeat, struct error *err)
{
    struct part_row part = part_of(&source->row, target->id, 0);
    struct batch *extended;

    if (!db_part_find(schedule->db, &part, err))
        return false;
    *is_repeat = part.first_number != 0;
    if (source->row.if_exists == IF_EXISTS_MATCH && part.first_number != 1)
        return refuse_name(target, ", with other units", err);
    if (!*is_repeat && (!board_find(&schedule->board, target->id, &extended, err) ||
                        !append(schedule, source, extended, err)))
        return false;
    /* It keeps its row for a day, so that opening it again gives the same answer. */
    source->row.state = BATCH_MERGED;
    source->row.target_id = target->id;
    board_alter(&schedule->board, source);
    return !*is_repeat ||
           jobs_start(schedule, (struct job_row){.batch_id = source->row.id, .kind = JOB_CLEAR},
                      err);
}

static bool open_filled(struct schedule *schedule, struct batch_row *submission, bool *is_repeat,
                        struct error *err)
{
    struct batch_row target;
    struct batch *batch;

    if (!find_target(schedule, submission, &target, err) ||
        !board_find(&schedule->board, submission->id, &batch, err))
        return false;
    submission->target_id = target.id;
    return target.id ? merge(schedule, batch, &target, is_repeat, err)
                     : open_as_new(schedule, batch, err);
}

bool submission_open(struct schedule *schedule, struct opening *opening, struct error *err)
{
    struct batch_row submission;

    if (!db_batch_get(schedule->db, opening->submission_id, &submission, err))
        return false;
    if (submission.state == BATCH_ABANDONED)
        return error_set(err, ERR_GONE, "this submission is being deleted");
    int64_t sent_count = submission.unit_count;
    if (submission.opened_ms && !db_part_first_count(schedule->db, submission.id, &sent_count, err))
        return false;
    submission.unit_count = sent_count ? sent_count : submission.unit_count;
    if (submission.unit_count != opening->unit_count)
        return error_set(err, ERR_CONFLICT, "\"units\" is %" PRId64 ", but %" PRId64 " have come",
                         opening->unit_count, submission.unit_count);
    if (submission.state == BATCH_FILLING &&
        !open_filled(schedule, &submission, &opening->is_repeat, err))
        return false;
    opening->batch_id = submission.target_id ? submission.target_id : submission.id;
    struct part_row part = part_of(&submission, opening->batch_id, 0);
    const bool ok = db_part_find(schedule->db, &part, err);
    opening->first_number = GREATER(part.first_number, 1);
    return ok;
}

bool submission_sweep(struct schedule *schedule, bool *has_more, struct error *err)
{
    struct batch *batch;
    int64_t batch_id;

    if (!db_batch_stale(schedule->db, schedule->now_clock - SUBMISSION_PATIENCE_MS, &batch_id, err))
        return false;
    *has_more |= batch_id != 0;
    return !batch_id || (board_find(&schedule->board, batch_id, &batch, err) &&
                         control_abandon(schedule, batch, err));
}
