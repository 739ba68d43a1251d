/* A table of units, after a byte that chooses the flags. Whatever is accepted must give the same
 * units again once it is written out cleanly, as CSV and as NDJSON. */
#include <stdlib.h>

#include "tests/fuzz/fuzz.h"
#include "workunits/lineup.h"

/* It has no inputs, since their cells would be paths to open. */
static const struct app *tabled_app(void)
{
    static struct app app;
    struct error err;

    if (app.name)
        return &app;
    json_t *json = fuzz_json(
        "{'format': 1, 'name': 'tabled', 'params': {'seed': {'type': 'u64', 'default': 0},"
        " 'max_steps': {'type': 'i32', 'default': 0}, 'x': {'type': 'f64', 'default': 0},"
        " 'y': {'type': 'f32', 'max': 100, 'default': 0}, 'f': {'type': 'bool', 'default': 0}},"
        " 'buffers': {'r': {'role': 'result', 'type': 'u8'}}, 'plan': [{'fill': 'r'}]}");
    REQUIRE_OK(app_read(json, &app, &err), err);
    json_decref(json);
    return &app;
}

struct written {
    struct text csv, lines;
};

static void write_unit(const struct app *app, const struct unit *unit, struct written *written)
{
    for (int i = 0; !written->lines.size && i < app->param_count; i++)
        text_printf(&written->csv, "%s%s", i ? "," : "", app->params[i].name);
    for (int i = 0; i < app->param_count; i++)
        text_printf(&written->csv, "%s%s", i ? "," : "\n",
                    value_format(unit->params[i], app->params[i].type).text);
    unit_add_text(&written->lines, app, unit);
    text_add_string(&written->lines, "\n");
}

static void write_units(struct lineup *lineup, struct written *written)
{
    struct error err;
    struct unit unit;
    json_t *row;

    REQUIRE(lineup->unit_count > 0);
    for (int64_t index = 0; index < lineup->unit_count; index++) {
        REQUIRE_OK(lineup_unit(lineup, index, &row, &unit, &err), err);
        for (size_t i = json_array_size(lineup->columns); i < json_array_size(row); i++)
            REQUIRE(json_is_string(json_array_get(row, i)) &&
                    json_string_length(json_array_get(row, i)) <= LABEL_MAX_BYTES);
        write_unit(lineup->grid.app, &unit, written);
        json_decref(row);
    }
}

static bool read_table(unsigned char choice, const void *bytes, size_t size,
                       struct written *written)
{
    static const struct flag label = {.name = "label"}, decimal = {.name = "decimal"};
    const struct path path = fuzz_file("table", bytes, size);
    const char *operands[] = {"tabled", path.text, NULL};
    struct arguments arguments = {operands, .operand_count = 2};
    struct lineup *lineup = memory_new(1, sizeof *lineup);
    struct error err = {0};

    if (choice == 'l')
        arguments.flags[arguments.flag_count++] = (struct given_flag){&label, "note"};
    if (choice == ',')
        arguments.flags[arguments.flag_count++] = (struct given_flag){&decimal, "comma"};
    const bool ok = fuzz_outcome(lineup_read(tabled_app(), &arguments, lineup, &err) &&
                                     lineup_check(lineup, true, &err),
                                 &err);
    if (ok)
        write_units(lineup, written);
    lineup_free(lineup);
    free(lineup);
    return ok;
}

static void check_again(const struct text *clean, const struct written *first)
{
    struct written again = {0};

    REQUIRE(read_table(0, clean->bytes, clean->size, &again));
    REQUIRE(text_equal(text_string(&again.lines), text_string(&first->lines)));
    text_free(&again.csv);
    text_free(&again.lines);
}

bool fuzz_one(struct input input)
{
    const unsigned char choice = input_byte(&input);
    struct written written = {0};
    const bool ok = read_table(choice, input.bytes, input.size, &written);

    if (ok) {
        check_again(&written.csv, &written);
        check_again(&written.lines, &written);
    }
    text_free(&written.csv);
    text_free(&written.lines);
    return ok;
}
