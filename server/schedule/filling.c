/* Adds a piece's units to a hidden batch. */
#include <inttypes.h>
#include <stdlib.h>

#include "db/bundles.h"
#include "server/schedule/labels.h"
#include "server/schedule/match.h"
#include "server/schedule/submission.h"

struct filling {
    struct db *db;
    const struct piece *piece;
    struct batch_row batch;
    struct lane_row lanes[SIZE_CLASSES]; /* what this piece adds to each */
};

static int64_t id_of(const struct piece *piece, int index)
{
    return UNIT_ID(piece->batch_id, piece->first_number + index);
}

static const char *spec_of(const struct piece *piece, int index)
{
    return piece->specs.bytes + piece->units[index].spec_offset;
}

static bool add_input(struct db *db, int64_t unit_id, const struct file_ref *input,
                      struct error *err)
{
    int64_t size_bytes;
    const bool is_stored = db_file_size(db, &input->sha256, &size_bytes, err);

    if (!is_stored && err->code != ERR_NOT_FOUND)
        return false;
    if (!is_stored || size_bytes != input->size_bytes)
        return error_set(err, ERR_INVALID,
                         "unit %" PRId64 ": no file of %" PRId64
                         " bytes with the SHA-256 %s has been uploaded",
                         UNIT_NUMBER(unit_id), input->size_bytes, hash_format(&input->sha256).text);
    return db_unit_add_input(db, unit_id, &input->sha256, err);
}

static bool add_units(struct filling *filling, int first_new, struct error *err)
{
    const struct piece *piece = filling->piece;
    const int count = piece->unit_count - first_new;
    struct fresh_unit *units = memory_new((size_t)count, sizeof *units);

    for (int i = first_new; i < piece->unit_count; i++) {
        units[i - first_new] = (struct fresh_unit){
            filling->lanes[match_size_class(piece->units[i].memory_bytes)].id, spec_of(piece, i)};
        filling->batch.fingerprint += piece->units[i].fingerprint;
    }
    filling->batch.unit_count += count;
    bool ok = db_units_add(filling->db, id_of(piece, first_new), filling->batch.quorum, units,
                           count, err);
    for (int i = first_new * piece->input_count; ok && i < piece->unit_count * piece->input_count;
         i++)
        ok = add_input(filling->db, id_of(piece, i / piece->input_count), &piece->inputs[i], err);
    free(units);
    return ok;
}

static bool admit_lanes(struct filling *filling, int first_new, struct error *err)
{
    for (int i = first_new; i < filling->piece->unit_count; i++) {
        const int64_t memory_bytes = filling->piece->units[i].memory_bytes;
        struct lane_row *lane = &filling->lanes[match_size_class(memory_bytes)];

        lane->memory_bytes = GREATER(lane->memory_bytes, memory_bytes);
        lane->fresh_count++;
    }
    for (int size_class = 0; size_class < SIZE_CLASSES; size_class++) {
        struct lane_row *lane = &filling->lanes[size_class];

        lane->batch_id = filling->batch.id;
        lane->size_class = size_class;
        if (lane->fresh_count && !db_lane_admit(filling->db, lane, err))
            return false;
    }
    return true;
}

static bool check_same_unit(const struct filling *filling, int index, struct error *err)
{
    const int64_t unit_id = id_of(filling->piece, index);
    struct unit_row earlier = {0};
    const bool ok =
        db_unit_get(filling->db, unit_id, &earlier, err) &&
        (text_equal(earlier.spec.bytes, spec_of(filling->piece, index)) ||
         error_set(err, ERR_CONFLICT, "unit %" PRId64 " has already been sent, with other values",
                   UNIT_NUMBER(unit_id)));

    text_free(&earlier.spec);
    return ok;
}

static bool fill(struct filling *filling, struct error *err)
{
    const struct piece *piece = filling->piece;
    const int64_t next_number = filling->batch.unit_count + 1;

    if (filling->batch.state != BATCH_FILLING)
        return error_set(err, ERR_CONFLICT, "this submission takes no more units: it is %s",
                         batch_state_names[filling->batch.state]);
    if (piece->first_number > next_number)
        return error_set(err, ERR_CONFLICT,
                         "\"first\" is %" PRId64 ", but the next unit is %" PRId64,
                         piece->first_number, next_number);
    const int first_new = (int)LESSER(next_number - piece->first_number, piece->unit_count);
    for (int i = 0; i < first_new; i++)
        if (!check_same_unit(filling, i, err))
            return false;
    return admit_lanes(filling, first_new, err) && add_units(filling, first_new, err) &&
           (!piece->unit_count ||
            labels_check_known(filling->db, piece->batch_id, piece->label_names, err));
}

bool submission_add(struct schedule *schedule, const struct piece *piece, struct error *err)
{
    struct filling *filling = memory_new(1, sizeof *filling);

    filling->db = schedule->db;
    filling->piece = piece;
    const bool ok = db_batch_get(schedule->db, piece->batch_id, &filling->batch, err) &&
                    fill(filling, err) &&
                    db_batch_grow(schedule->db, &filling->batch, schedule->now_clock, err);
    free(filling);
    return ok;
}
