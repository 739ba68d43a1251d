#include "workunits/dry_run.h"

#include <stdlib.h>

#include "common/log.h"
#include "workunits/columns.h"

#define SHOWN_AT_EACH_END 5

/* In the form of a row of results. */
static json_t *describe_unit(const struct lineup *lineup, int64_t index, const json_t *row,
                             const struct unit *unit)
{
    const struct app *app = lineup->grid.app;
    json_t *json = json_pack("{sI}", "unit", (json_int_t)index + 1), *labels = NULL, *name;
    size_t place;

    json_object_update_new(json, unit_to_json(app, unit));
    for (int i = 0; i < app->buffer_count; i++)
        if (app->buffers[i].role == ROLE_INPUT)
            json_object_set(json_object_get(json, "inputs"), app->buffers[i].name,
                            json_array_get(row, (size_t)lineup->places.inputs[i]));
    json_array_foreach(lineup->label_names, place, name) {
        labels = labels ? labels : json_object();
        json_object_set(labels, json_string_value(name),
                        json_array_get(row, json_array_size(lineup->columns) + place));
    }
    if (labels)
        json_object_set_new(json, LABELS_KEY, labels);
    return json;
}

static bool pick_units(struct lineup *lineup, json_t *units, struct error *err)
{
    struct unit *unit = memory_new(1, sizeof *unit);
    bool ok = true;

    for (int64_t index = 0; ok && index < lineup->unit_count; index++) {
        json_t *row;

        if (index == SHOWN_AT_EACH_END)
            index = GREATER(index, lineup->unit_count - SHOWN_AT_EACH_END);
        ok = lineup_unit(lineup, index, &row, unit, err);
        if (ok)
            json_array_append_new(units, describe_unit(lineup, index, row, unit));
        json_decref(row);
    }
    free(unit);
    return ok;
}

static void add_value(struct columns *table, const json_t *value)
{
    if (json_is_string(value))
        columns_add_cell(table, json_string_value(value));
    else if (json_has(value, "name"))
        columns_add_cell(table, json_string_at(value, "name"));
    else if (json_is_object(value))
        columns_add_cell(table, word_bytes(json_integer_at(value, "size")).text);
    else
        columns_add_cell(table, json_brief(value).text);
}

enum line {
    LINE_HEADER,
    LINE_UNIT,
    LINE_GAP
};

static void add_line(struct columns *table, const json_t *unit, enum line line)
{
    static const char *const parts[] = {"params", "inputs", LABELS_KEY};
    const char *name;
    json_t *value;

    columns_add_cell(table, line == LINE_HEADER ? "unit"
                            : line == LINE_GAP  ? "..."
                                                : json_brief(json_object_get(unit, "unit")).text);
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        json_object_foreach(json_object_get(unit, parts[i]), name, value) {
            if (line == LINE_UNIT)
                add_value(table, value);
            else
                columns_add_cell(table, line == LINE_HEADER ? name : "");
        }
    columns_end_row(table);
}

static void print_units(const json_t *units, int64_t unit_count)
{
    struct columns *table = columns_open_stdout();

    add_line(table, json_array_get(units, 0), LINE_HEADER);
    for (size_t i = 0; i < json_array_size(units); i++) {
        if (i == SHOWN_AT_EACH_END && unit_count > (int64_t)json_array_size(units))
            add_line(table, json_array_get(units, i), LINE_GAP);
        add_line(table, json_array_get(units, i), LINE_UNIT);
    }
    columns_finish(table, "--json gives them whole.");
}

static json_t *list_defaults(const struct lineup *lineup)
{
    json_t *names = json_array();

    for (int i = 0; i < lineup->grid.app->param_count; i++)
        if (lineup->places.params[i] < 0)
            json_array_append_new(names, json_string(lineup->grid.app->params[i].name));
    return names;
}

static void log_list(const char *heading, const json_t *names)
{
    struct text list = {0};

    for (size_t i = 0; i < json_array_size(names); i++)
        text_add_item(&list, json_string_value(json_array_get(names, i)));
    if (list.size)
        log_line("%s: %s.", heading, list.bytes);
    text_free(&list);
}

bool dry_run_show(struct lineup *lineup, bool as_json, struct error *err)
{
    const struct grid *grid = &lineup->grid;
    json_t *units = json_array(), *defaults = list_defaults(lineup);
    json_t *report =
        json_pack("{ss sI so sO si sI sO so}", "app", grid->app->name, "units",
                  (json_int_t)lineup->unit_count, "defaults", defaults, "label_columns",
                  lineup->label_names, "files", grid->file_count, "file_bytes",
                  (json_int_t)lineup_file_bytes(lineup), "notes", lineup->notes, "sample", units);
    const bool ok = pick_units(lineup, units, err);

    if (ok && as_json)
        json_print(report);
    else if (ok)
        print_units(units, lineup->unit_count);
    if (ok) {
        fflush(stdout);
        log_list("At their defaults throughout", defaults);
        log_list("Labels", lineup->label_names);
        if (grid->file_count)
            log_line("Inputs: %s, of %s in all.", word_count(grid->file_count, "file").text,
                     word_bytes(lineup_file_bytes(lineup)).text);
        log_line("That makes %s of %s%s. Nothing was submitted.",
                 word_count(lineup->unit_count, "unit").text, grid->app->name,
                 lineup->is_wholly_checked ? "" : ", with each sweep checked only at its ends");
    }
    json_decref(report);
    return ok;
}
