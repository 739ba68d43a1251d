#include "server/schedule/submission.h"

#include <inttypes.h>

#include "db/bundles.h"
#include "server/schedule/match.h"

static bool check_unit(const struct app *app, const json_t *json, struct arena *arena,
                       struct checked_unit *checked, struct error *err)
{
    static const char *const keys[] = {"params", "inputs", NULL};
    struct text spec = {0};
    struct unit unit;

    /* A misspelt "params" would otherwise run the defaults. */
    if (!json_check_keys(json, keys, err) || !unit_read(app, json, &unit, err))
        return false;
    json_t *canonical = unit_to_json(app, &unit);
    const size_t input_count = json_object_size(json_object_get(canonical, "inputs"));
    json_add_text(&spec, canonical);
    *checked = (struct checked_unit){arena_string(arena, spec.bytes), unit.memory_bytes,
                                     arena_new(arena, input_count, sizeof(struct file_ref)), 0};
    for (int i = 0; i < app->buffer_count; i++)
        if (app->buffers[i].role == ROLE_INPUT)
            checked->inputs[checked->input_count++] = unit.inputs[i];
    json_decref(canonical);
    text_free(&spec);
    return true;
}

bool submission_check_piece(const struct app *app, const json_t *json, struct piece *piece,
                            struct error *err)
{
    json_t *units, *unit;
    size_t i;

    if (!json_get_array(json, "units", PIECE_MAX_UNITS, &units, err) ||
        !json_get_integer(json, "first", 1, BATCH_MAX_UNITS + 1 - (int64_t)json_array_size(units),
                          &piece->first_number, err))
        return false;
    piece->units = arena_new(&piece->arena, json_array_size(units), sizeof *piece->units);
    json_array_foreach(units, i, unit)
        if (!check_unit(app, unit, &piece->arena, &piece->units[piece->unit_count++], err))
            return error_prefix(err, "unit %" PRId64, piece->first_number + (int64_t)i);
    return true;
}

static bool check_name_is_free(struct db *db, const char *name, struct error *err)
{
    struct batch_row other;

    if (db_batch_named(db, name, &other, err))
        return error_set(err, ERR_CONFLICT, "there is already a batch called %s", name);
    return err->code == ERR_NOT_FOUND;
}

bool submission_begin(struct schedule *schedule, struct batch_row *batch, struct error *err)
{
    return check_name_is_free(schedule->db, batch->name, err) &&
           db_batch_add(schedule->db, batch, schedule->now_clock, err);
}

static bool add_inputs(struct db *db, int64_t unit_id, const struct checked_unit *unit,
                       struct error *err)
{
    for (const struct file_ref *input = unit->inputs; input < unit->inputs + unit->input_count;
         input++) {
        int64_t size_bytes;
        const bool is_stored = db_file_size(db, &input->sha256, &size_bytes, err);

        if (!is_stored && err->code != ERR_NOT_FOUND)
            return false;
        if (!is_stored || size_bytes != input->size_bytes)
            return error_set(err, ERR_INVALID,
                             "unit %" PRId64 ": no file of %" PRId64
                             " bytes with the SHA-256 %s has been uploaded",
                             UNIT_NUMBER(unit_id), input->size_bytes,
                             hash_format(&input->sha256).text);
        if (!db_unit_add_input(db, unit_id, &input->sha256, err))
            return false;
    }
    return true;
}

/* `lane` is that of the unit before, which is most often this one's too. */
static bool add_unit(struct db *db, const struct batch_row *batch, int64_t unit_id,
                     const struct checked_unit *unit, struct lane_row *lane, struct error *err)
{
    const int64_t size_class = match_size_class(unit->memory_bytes);

    if (size_class != lane->size_class || unit->memory_bytes > lane->memory_bytes) {
        *lane = (struct lane_row){
            .batch_id = batch->id, .size_class = size_class, .memory_bytes = unit->memory_bytes};
        if (!db_lane_admit(db, lane, err))
            return false;
    }
    return db_unit_add(db, unit_id, lane->id, batch->quorum, unit->spec, err) &&
           add_inputs(db, unit_id, unit, err);
}

static bool check_same_unit(struct db *db, int64_t unit_id, const struct checked_unit *unit,
                            struct error *err)
{
    struct unit_row earlier = {0};
    const bool ok =
        db_unit_get(db, unit_id, &earlier, err) &&
        (text_equal(earlier.spec.bytes, unit->spec) ||
         error_set(err, ERR_CONFLICT, "unit %" PRId64 " has already been sent, with other values",
                   UNIT_NUMBER(unit_id)));

    text_free(&earlier.spec);
    return ok;
}

bool submission_add(struct schedule *schedule, const struct piece *piece, struct error *err)
{
    struct lane_row lane = {0};
    struct batch_row batch;

    if (!db_batch_get(schedule->db, piece->batch_id, &batch, err))
        return false;
    if (batch.state != BATCH_FILLING)
        return error_set(err, ERR_CONFLICT, "this submission takes no more units: it is %s",
                         batch_state_names[batch.state]);
    if (piece->first_number > batch.unit_count + 1)
        return error_set(err, ERR_CONFLICT,
                         "\"first\" is %" PRId64 ", but the next unit is %" PRId64,
                         piece->first_number, batch.unit_count + 1);
    for (int i = 0; i < piece->unit_count; i++) {
        const int64_t number = piece->first_number + i, unit_id = UNIT_ID(batch.id, number);

        if (number <= batch.unit_count
                ? !check_same_unit(schedule->db, unit_id, &piece->units[i], err)
                : !add_unit(schedule->db, &batch, unit_id, &piece->units[i], &lane, err))
            return false;
    }
    return db_batch_grow(schedule->db, batch.id,
                         GREATER(batch.unit_count, piece->first_number + piece->unit_count - 1),
                         schedule->now_clock, err);
}

bool submission_open(struct schedule *schedule, int64_t batch_id, int64_t unit_count,
                     struct error *err)
{
    struct batch_row batch;

    if (!db_batch_get(schedule->db, batch_id, &batch, err))
        return false;
    if (batch.state == BATCH_ABANDONED)
        return error_set(err, ERR_GONE,
                         "this submission was left for too long, and is being deleted");
    if (batch.unit_count != unit_count)
        return error_set(err, ERR_CONFLICT, "\"units\" is %" PRId64 ", but %" PRId64 " have come",
                         unit_count, batch.unit_count);
    if (batch.state != BATCH_FILLING)
        return true;
    schedule->news.has_work = true;
    return check_name_is_free(schedule->db, batch.name, err) &&
           db_batch_open(schedule->db, batch_id, schedule->wall_ms, err);
}

bool submission_sweep(struct schedule *schedule, struct error *err)
{
    int64_t batch_id;

    return db_batch_stale(schedule->db, schedule->now_clock - SUBMISSION_PATIENCE_MS, &batch_id,
                          err) &&
           (!batch_id || db_batch_delete_some(schedule->db, batch_id, err));
}
