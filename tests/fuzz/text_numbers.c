#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "common/protocol.h"
#include "tests/fuzz/sample.h"
#include "tests/fuzz/text.h"
#include "workunits/grid.h"

/* It reads back the same from its text, and from a line of JSON. */
static void check_value(struct value value, enum scalar type)
{
    json_t *json = json_from_value(value, type);
    struct text line = {0};
    struct value again;

    json_add_text(&line, json);
    json_t *read_back = json_loads(line.bytes, JSON_DECODE_ANY, NULL);
    REQUIRE(json_equal(json, read_back));
    if (value.is_real && !isfinite(value.real)) {
        REQUIRE(json_is_string(json) && !json_to_value(json, type, &again));
    } else {
        REQUIRE(json_to_value(read_back, type, &again) && fuzz_same_value(again, value));
        REQUIRE(value_parse(value_format(value, type).text, type, &again) &&
                fuzz_same_value(again, value));
    }
    json_decref(json);
    json_decref(read_back);
    text_free(&line);
}

bool fuzz_bits(struct input input)
{
    unsigned char bytes[8];

    input_bytes(&input, bytes, sizeof bytes);
    for (enum scalar type = 0; type < SCALAR_BOOL; type++)
        check_value(scalar_load(type, bytes), type);
    return true;
}

/* The C library is the reference. A long double holds every integer of 64 bits. */
static long double by_library(const char *text)
{
    char *plain = string_copy(text), *to = plain, *end;

    for (; *text; text++)
        if (*text != '_')
            *to++ = *text;
    *to = '\0';
    const long double number = strtold(plain, &end);
    REQUIRE(end != plain && !end[strspn(end, " \t\r\n")]);
    free(plain);
    return number;
}

static void check_decimal(const char *text, struct decimal decimal)
{
    const struct word formatted = decimal_format(decimal);

    REQUIRE(by_library(formatted.text) == by_library(text));
}

bool fuzz_number(struct input input)
{
    char *text = input_string(input);
    struct decimal decimal;
    struct value value;
    bool ok = decimal_parse(text, &decimal);

    if (ok)
        check_decimal(text, decimal);
    for (enum scalar type = 0; type <= SCALAR_BOOL; type++) {
        if (!value_parse(text, type, &value))
            continue;
        ok = true;
        REQUIRE(value.is_real == scalar_is_real(type) &&
                value_order(value, scalar_least(type)) >= 0 &&
                value_order(value, scalar_greatest(type)) <= 0);
        REQUIRE(value.is_real || type == SCALAR_BOOL ||
                (long double)value.integer == by_library(text));
        check_value(value, type);
    }
    free(text);
    return ok;
}

/* A sweep stops at its last value or within a step of it. So a range's pieces cover it. */
static void check_axis(const struct axis *axis)
{
    REQUIRE(axis->count >= 1);
    if (axis->listed) {
        REQUIRE(json_array_size(axis->listed) == (size_t)axis->count);
        return;
    }
    const wide_int left = axis->last - (axis->first + (axis->count - 1) * axis->step);
    REQUIRE(axis->step > 0 ? left >= 0 && left < axis->step : left <= 0 && left > axis->step);
}

static void check_grid(const struct grid *grid)
{
    const int64_t indices[] = {0, grid->unit_count / 2, grid->unit_count - 1};
    json_t *columns = grid_columns(grid);
    int64_t product = 1;

    for (int i = 0; i < grid->axis_count; i++) {
        check_axis(&grid->axes[i]);
        product *= grid->axes[i].count;
    }
    REQUIRE(grid->unit_count == product && product <= BATCH_MAX_UNITS);
    for (size_t i = 0; i < COUNT_OF(indices); i++) {
        json_t *row = grid_row(grid, indices[i]);
        struct error err = {0};
        struct unit unit;

        REQUIRE(json_array_size(row) == json_array_size(columns));
        if (fuzz_outcome(grid_unit(grid, indices[i], &unit, &err), &err))
            check_unit(grid->app, &unit);
        json_decref(row);
    }
    json_decref(columns);
}

/* It has no inputs, since their values would be paths to open. */
static const struct app *swept_app(void)
{
    static struct app app;
    struct error err;

    if (app.name)
        return &app;
    json_t *json =
        fuzz_json("{'format': 1, 'name': 'swept', 'params': {'a': {'type': 'u64', 'default': 0},"
                  " 'b': {'type': 'i64', 'default': 0}, 'x': {'type': 'f64', 'default': 0},"
                  " 'y': {'type': 'f32', 'default': 0}, 'f': {'type': 'bool', 'default': 0}},"
                  " 'buffers': {'r': {'role': 'result', 'type': 'u8'}}, 'plan': [{'fill': 'r'}]}");
    REQUIRE_OK(app_read(json, &app, &err), err);
    json_decref(json);
    return &app;
}

bool fuzz_grid(struct input input)
{
    static const struct flag set = {"set", "NAME=VALUE", "", true},
                             sweep = {"sweep", "NAME=FIRST..LAST:STEP", "", true},
                             range = {"range", "START,COUNT=FIRST..LAST:SIZE", "", true};
    struct arguments arguments = {0};
    struct grid grid = {0};
    struct error err = {0};

    while (input.size && arguments.flag_count < COMMAND_MAX_WORDS) {
        const unsigned char sign = input_byte(&input);

        arguments.flags[arguments.flag_count++] =
            (struct given_flag){sign == '='   ? &set
                                : sign == '/' ? &range
                                              : &sweep,
                                input_string(input_line(&input))};
    }
    const bool ok = fuzz_outcome(grid_read(swept_app(), &arguments, &grid, &err), &err);
    if (ok)
        check_grid(&grid);
    grid_free(&grid);
    for (int i = 0; i < arguments.flag_count; i++)
        free((char *)arguments.flags[i].value);
    return ok;
}
