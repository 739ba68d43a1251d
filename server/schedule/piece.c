#include "server/schedule/piece.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>

#include "common/protocol.h"
#include "server/schedule/input_names.h"

static uint64_t fingerprint_of(int64_t number, const char *spec, size_t size)
{
    unsigned char key[crypto_shorthash_KEYBYTES] = {0}, bytes[crypto_shorthash_BYTES];

    scalar_store(SCALAR_I64, value_integer(number), key);
    crypto_shorthash(bytes, (const unsigned char *)spec, size, key);
    return (uint64_t)scalar_load(SCALAR_U64, bytes).integer;
}

static bool add_unit(const struct app *app, const struct unit *unit, const json_t *submitted,
                     const struct unit_columns *columns, struct piece *piece, struct error *err)
{
    struct file_ref *input = piece->inputs + (size_t)piece->unit_count * (size_t)piece->input_count;
    const size_t offset = piece->specs.size;

    unit_add_text(&piece->specs, app, unit);
    if (!input_names_store(&piece->specs, app, submitted, columns, err))
        return false;
    piece->units[piece->unit_count] = (struct checked_unit){
        offset, unit->memory_bytes,
        fingerprint_of(piece->first_number + piece->unit_count, piece->specs.bytes + offset,
                       piece->specs.size - offset)};
    piece->unit_count++;
    text_add(&piece->specs, "", 1);
    for (int i = 0; i < app->buffer_count; i++)
        if (app->buffers[i].role == ROLE_INPUT)
            *input++ = unit->inputs[i];
    return true;
}

static bool read_object(const struct app *app, const json_t *json, struct unit *unit,
                        struct error *err)
{
    static const char *const keys[] = {"params", "inputs", NULL};

    /* A misspelt "params" would otherwise run the defaults. */
    return json_check_keys(json, keys, err) && unit_read(app, json, unit, err);
}

static bool find_list(const struct app *app, const json_t *json, struct unit_columns *columns,
                      json_t **list, struct error *err)
{
    json_t *names;

    if (!json_has(json, "rows"))
        return json_get_array(json, "units", PIECE_MAX_UNITS, list, err);
    if (json_has(json, "units"))
        return error_set(err, ERR_INVALID, "a piece has \"units\" or \"rows\", but not both");
    return json_get_array(json, "columns", APP_MAX_PARAMS + APP_MAX_BUFFERS, &names, err) &&
           unit_columns_read(app, names, columns, err) &&
           json_get_array(json, "rows", (size_t)piece_most_rows(app_input_count(app)), list, err);
}

bool piece_read(const struct app *app, const json_t *json, struct piece *piece, struct error *err)
{
    const bool has_rows = json_has(json, "rows");
    struct unit_columns columns;
    struct unit unit;
    json_t *list, *item;
    size_t i;

    if (!find_list(app, json, &columns, &list, err) ||
        !json_get_integer(json, "first", 1, BATCH_MAX_UNITS + 1 - (int64_t)json_array_size(list),
                          &piece->first_number, err))
        return false;
    piece->input_count = app_input_count(app);
    piece->units = memory_new(json_array_size(list), sizeof *piece->units);
    piece->inputs =
        memory_new(json_array_size(list) * (size_t)piece->input_count, sizeof *piece->inputs);
    json_array_foreach(list, i, item) {
        if (!(has_rows ? unit_read_row(app, &columns, item, &unit, err)
                       : read_object(app, item, &unit, err)) ||
            !add_unit(app, &unit, item, has_rows ? &columns : NULL, piece, err))
            return error_prefix(err, "unit %" PRId64, piece->first_number + (int64_t)i);
    }
    return true;
}

void piece_free(struct piece *piece)
{
    free(piece->units);
    free(piece->inputs);
    text_free(&piece->specs);
}
