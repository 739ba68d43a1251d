#include "server/api/row_cells.h"

#include <stdlib.h>
#include <string.h>

#include "common/label.h"
#include "common/text_cell.h"
#include "server/api/row.h"
#include "server/api/row_number.h"
#include "server/schedule/input_names.h"

#define KINDS_IN_SPEC (1U << COLUMN_INPUT | 1U << COLUMN_LABEL)

static bool skip(const char **at, const char *expected)
{
    const size_t size = strlen(expected);

    if (strncmp(*at, expected, size) != 0)
        return false;
    *at += size;
    return true;
}

static bool read_stored_number(const char **at, enum scalar type, struct value *value)
{
    const bool is_quoted = skip(at, "\"");
    char *end;

    if (type == SCALAR_BOOL) {
        *value = value_integer(skip(at, "true"));
        return value->integer || skip(at, "false");
    }
    if (scalar_is_real(type))
        *value = value_real(type == SCALAR_F32 ? (float)strtod(*at, &end) : strtod(*at, &end));
    else
        *value = value_integer(**at == '-' ? (wide_int)strtoll(*at, &end, 10)
                                           : (wide_int)strtoull(*at, &end, 10));
    *at = end;
    return !is_quoted || skip(at, "\"");
}

/* Retraces unit_add_text, at a tenth of the cost of parsing. Fails at anything else. */
static bool read_stored_params(const struct app *app, const char *at, struct value *params)
{
    bool ok = skip(&at, "{\"params\":{");

    for (int i = 0; ok && i < app->param_count; i++)
        ok = skip(&at, i ? ",\"" : "\"") && skip(&at, app->params[i].name) && skip(&at, "\":") &&
             read_stored_number(&at, app->params[i].type, &params[i]);
    return ok && *at == '}';
}

static bool read_params(struct cells *cells, struct error *err)
{
    const char *spec = text_string(&cells->event->spec);
    struct unit unit;

    if (read_stored_params(cells->app, spec, cells->params))
        return true;
    if (!unit_parse(cells->app, spec, &unit, err))
        return error_recode(err, ERR_STORE);
    memcpy(cells->params, unit.params, sizeof unit.params);
    return true;
}

void cells_begin(struct cells *cells, const struct event_row *event)
{
    cells_free(cells);
    cells->event = event;
    cells->kinds = 0;
}

bool cells_read(struct cells *cells, unsigned kinds, struct error *err)
{
    const struct event_row *event = cells->event;
    const unsigned needed = kinds & ~cells->kinds;

    cells->kinds |= kinds & KINDS_IN_SPEC ? kinds | KINDS_IN_SPEC : kinds;
    if (needed & 1U << COLUMN_CURSOR)
        cells->cursor = row_cursor(event);
    if (needed & KINDS_IN_SPEC &&
        !json_parse_into(&cells->arena, event->spec.bytes, event->spec.size, &cells->spec, err))
        return error_recode(err, ERR_STORE);
    return (!(needed & 1U << COLUMN_PARAM) || read_params(cells, err)) &&
           (!(needed & 1U << COLUMN_RESULT) || event->kind != EVENT_VALID ||
            outputs_unpack(cells->app, event->outputs.bytes, event->outputs.size, cells->outputs,
                           err));
}

void cells_free(struct cells *cells)
{
    arena_free(&cells->arena);
    cells->spec = NULL;
}

bool cells_number(const struct cells *cells, const struct column *column, struct value *value)
{
    if (column->kind == COLUMN_UNIT)
        *value = value_integer(UNIT_NUMBER(cells->event->unit_id));
    else if (column->kind == COLUMN_PARAM)
        *value = cells->params[column->place];
    else if (column->kind == COLUMN_RESULT && cells->event->kind == EVENT_VALID)
        *value = scalar_load(column->type, cells->outputs[column->place].bytes + column->offset);
    else
        return false;
    return true;
}

static const char *text_in_spec(const struct cells *cells, const char *member, const char *key)
{
    return json_string_value(json_object_get(json_object_get(cells->spec, member), key));
}

const char *cells_text(const struct cells *cells, const struct column *column)
{
    const struct event_row *event = cells->event;

    switch (column->kind) {
    case COLUMN_INPUT:
        return text_in_spec(cells, INPUT_NAMES_KEY, cells->app->buffers[column->place].name);
    case COLUMN_LABEL:
        return text_in_spec(cells, LABELS_KEY, column->name);
    case COLUMN_EVENT:
        return event_names[event->kind];
    case COLUMN_CURSOR:
        return cells->cursor.text;
    case COLUMN_REASON:
        return event->kind == EVENT_VALID ? NULL : text_string(&event->reason);
    default:
        return NULL;
    }
}

void cells_add_csv_header(struct text *out, const struct columns *columns)
{
    for (int i = 0; i < columns->count; i++) {
        text_add(out, ",", i > 0);
        text_cell_add_csv(out, columns->items[i].name);
    }
    text_add_string(out, "\n");
}

void cells_add_csv(struct text *out, const struct cells *cells, const struct columns *columns)
{
    const size_t start = out->size;
    struct value value;
    const char *text;

    for (int i = 0; i < columns->count; i++) {
        const struct column *column = &columns->items[i];

        text_add(out, ",", i > 0);
        if (cells_number(cells, column, &value))
            number_add_plain(out, value, column->type);
        else if ((text = cells_text(cells, column)))
            (column->kind == COLUMN_INPUT ? text_cell_add_file_name : text_cell_add_csv)(out, text);
    }
    /* Readers pass over an empty line. */
    text_add_string(out, out->size == start ? "\"\"\n" : "\n");
}

void cells_add_json(struct text *out, const struct cells *cells, const struct columns *columns,
                    bool has_keys)
{
    struct value value;
    const char *text;

    text_add(out, has_keys ? "{" : "[", 1);
    for (int i = 0; i < columns->count; i++) {
        const struct column *column = &columns->items[i];

        text_add(out, ",", i > 0);
        if (has_keys) {
            text_cell_add_json(out, column->name);
            text_add(out, ":", 1);
        }
        if (cells_number(cells, column, &value))
            number_add_json(out, value, column->type);
        else if ((text = cells_text(cells, column)))
            text_cell_add_json(out, text);
        else
            text_add_string(out, "null");
    }
    text_add(out, has_keys ? "}" : "]", 1);
}
