#include "server/schedule/piece.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "common/protocol.h"
#include "server/schedule/input_names.h"
#include "server/schedule/labels.h"

static uint64_t fingerprint_of(int64_t number, const char *spec, size_t size)
{
    unsigned char key[crypto_shorthash_KEYBYTES] = {0}, bytes[crypto_shorthash_BYTES];

    scalar_store(SCALAR_I64, value_integer(number), key);
    crypto_shorthash(bytes, (const unsigned char *)spec, size, key);
    return (uint64_t)scalar_load(SCALAR_U64, bytes).integer;
}

/* Ends the unit whose spec begins at `offset`. */
static void add_unit(const struct app *app, const struct unit *unit, size_t offset,
                     struct piece *piece)
{
    struct file_ref *input = piece->inputs + (size_t)piece->unit_count * (size_t)piece->input_count;

    piece->units[piece->unit_count] = (struct checked_unit){
        offset, unit->memory_bytes,
        fingerprint_of(piece->first_number + piece->unit_count, piece->specs.bytes + offset,
                       piece->specs.size - offset)};
    piece->unit_count++;
    text_add(&piece->specs, "", 1);
    for (int i = 0; i < app->buffer_count; i++)
        if (app->buffers[i].role == ROLE_INPUT)
            *input++ = unit->inputs[i];
}

static bool note_label(struct piece *piece, const char *name, struct error *err)
{
    if (label_find(piece->label_names, name) < 0)
        json_array_append_new(piece->label_names, json_string(name));
    return json_array_size(piece->label_names) <= LABELS_MOST ||
           error_set(err, ERR_INVALID, "there are more labels than the limit of %d", LABELS_MOST);
}

static bool store_object_labels(const json_t *json, struct piece *piece, struct error *err)
{
    json_t *labels, *value;
    const char *name;
    bool ok = true;

    if (!json_has(json, LABELS_KEY))
        return true;
    if (!json_get_object(json, LABELS_KEY, LABELS_MOST, &labels, err))
        return false;
    json_t *names = json_array(), *values = json_array();
    json_object_foreach(labels, name, value) {
        json_array_append_new(names, json_string(name));
        json_array_append_new(values, json_deep_copy(value));
        ok = ok && note_label(piece, name, err);
    }
    ok = ok && labels_store(&piece->specs, names, values, 0, err);
    json_decref(names);
    json_decref(values);
    return ok;
}

static bool read_object(const struct app *app, const json_t *json, struct unit *unit,
                        struct piece *piece, struct error *err)
{
    static const char *const keys[] = {"params", "inputs", LABELS_KEY, NULL};

    /* A misspelt "params" would otherwise run the defaults. */
    if (!json_check_keys(json, keys, err) || !unit_read(app, json, unit, err))
        return false;
    unit_add_text(&piece->specs, app, unit);
    return input_names_store(&piece->specs, app, json, NULL, err) &&
           store_object_labels(json, piece, err);
}

static bool read_row(const struct app *app, const struct unit_columns *columns, const json_t *row,
                     struct unit *unit, struct piece *piece, struct error *err)
{
    if (!unit_read_row(app, columns, row, unit, err))
        return false;
    unit_add_text(&piece->specs, app, unit);
    return input_names_store(&piece->specs, app, row, columns, err) &&
           labels_store(&piece->specs, piece->label_names, row,
                        columns->count - json_array_size(piece->label_names), err);
}

static bool read_label_columns(const struct app *app, const json_t *json,
                               struct unit_columns *columns, struct piece *piece, struct error *err)
{
    json_t *names, *name;
    size_t i;

    if (!json_has(json, "label_columns"))
        return true;
    if (!json_get_array(json, "label_columns", LABELS_MOST, &names, err) ||
        !label_check_names(app, names, err))
        return false;
    json_array_foreach(names, i, name)
        json_array_append_new(piece->label_names, json_deep_copy(name));
    columns->count += json_array_size(names);
    return true;
}

static bool find_list(const struct app *app, const json_t *json, struct unit_columns *columns,
                      json_t **list, struct piece *piece, struct error *err)
{
    json_t *names;

    if (!json_has(json, "rows") && json_has(json, "label_columns"))
        return error_set(err, ERR_INVALID,
                         "\"label_columns\" goes with \"rows\": a unit has its own \"labels\"");
    if (!json_has(json, "rows"))
        return json_get_array(json, "units", PIECE_MAX_UNITS, list, err);
    if (json_has(json, "units"))
        return error_set(err, ERR_INVALID, "a piece has \"units\" or \"rows\", but not both");
    return json_get_array(json, "columns", APP_MAX_PARAMS + APP_MAX_BUFFERS, &names, err) &&
           unit_columns_read(app, names, columns, err) &&
           read_label_columns(app, json, columns, piece, err) &&
           json_get_array(json, "rows", (size_t)piece_most_rows(app_input_count(app)), list, err);
}

bool piece_read(const struct app *app, const json_t *json, struct piece *piece, struct error *err)
{
    const bool has_rows = json_has(json, "rows");
    struct unit_columns columns = {0};
    struct unit unit;
    json_t *list, *item;
    size_t i;

    piece->label_names = json_array();
    if (!find_list(app, json, &columns, &list, piece, err) ||
        !json_get_integer(json, "first", 1, BATCH_MAX_UNITS + 1 - (int64_t)json_array_size(list),
                          &piece->first_number, err))
        return false;
    piece->input_count = app_input_count(app);
    piece->units = memory_new(json_array_size(list), sizeof *piece->units);
    piece->inputs =
        memory_new(json_array_size(list) * (size_t)piece->input_count, sizeof *piece->inputs);
    json_array_foreach(list, i, item) {
        const size_t offset = piece->specs.size;

        if (!(has_rows ? read_row(app, &columns, item, &unit, piece, err)
                       : read_object(app, item, &unit, piece, err)))
            return error_prefix(err, "unit %" PRId64, piece->first_number + (int64_t)i);
        add_unit(app, &unit, offset, piece);
    }
    return has_rows || label_check_names(app, piece->label_names, err);
}

void piece_free(struct piece *piece)
{
    free(piece->units);
    free(piece->inputs);
    json_decref(piece->label_names);
    text_free(&piece->specs);
}
