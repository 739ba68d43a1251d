/* What anyone may ask of a public batch, `columns` and `where`, and what a row makes of any text
 * and any number. */
#include <csv.h>
#include <stdlib.h>
#include <string.h>

#include "common/text_cell.h"
#include "server/api/row_filter.h"
#include "server/api/row_number.h"
#include "tests/fuzz/fuzz.h"

static struct app app;
static struct columns all;
static struct event_row event = {.seq = 1, .unit_id = 12};
static struct cells cells = {.app = &app};

static void make_row(void)
{
    json_t *labels = fuzz_json("{'names': ['dose, mg', 'a<b', 'event']}");
    json_t *declared = fuzz_json(
        "{'name': 'a', 'params': {'seed': {'type': 'u64'}, 'heat': {'type': 'f32'}}, 'buffers': "
        "{'out': {'role': 'result', 'fields': {'peak': {'type': 'i32', 'count': 2}}}}}");
    struct error err;

    REQUIRE_OK(app_read_declarations(declared, &app, &err), err);
    columns_of_app(&all, &app.arena, &app, json_object_get(labels, "names"), 0);
    text_add_string(&event.spec,
                    "{\"params\":{\"seed\":7,\"heat\":0.1},\"labels\":{\"a<b\":\"9\"}}");
    outputs_pack(&event.outputs,
                 &(struct output){8, .bytes = (const unsigned char *)"1234567\377"});
    cells_begin(&cells, &event);
    REQUIRE_OK(cells_read(&cells, ~0U, &err), err);
    json_decref(labels);
    json_decref(declared);
}

/* A unit that passes is never among those that are ruled out without a look. */
static bool filter_row(struct input input)
{
    char *text = input_string(input_line(&input));
    struct filter filter = {0};
    struct arena arena = {0};
    struct error err = {0};
    int64_t after = 0, last = 100;
    const bool ok = fuzz_outcome(filter_add(&filter, &arena, &all, text, &err), &err);

    filter_narrow(&filter, &after, &last);
    REQUIRE(!filter_passes(&filter, &cells) || (after < event.unit_id && event.unit_id <= last));
    arena_free(&arena);
    free(text);
    return ok;
}

static bool choose_columns(struct input input)
{
    char *list = input_string(input_line(&input));
    struct columns chosen = {0}, feed = {0};
    struct arena arena = {0};
    struct text row = {0};
    struct error err = {0};
    const bool ok = fuzz_outcome(columns_choose(&chosen, &arena, &all, list, &err), &err);

    columns_of_feed(&feed, &arena, &chosen);
    cells_add_json(&row, &cells, &feed, false);
    json_t *read = json_loads(row.bytes, 0, NULL);
    REQUIRE(json_array_size(read) == (size_t)chosen.count + 3);
    json_decref(read);
    text_free(&row);
    arena_free(&arena);
    free(list);
    return ok;
}

static void check_cell(void *bytes, size_t size, void *count)
{
    char *cell = input_string((struct input){bytes, size});

    REQUIRE(!cell[0] || !strchr("=+-@\t\r", cell[0]) || !cell[strspn(cell, "0123456789+-.eE")]);
    ++*(int *)count;
    free(cell);
}

static bool write_text(struct input input)
{
    char *text = input_string(input);
    struct csv_parser parser;
    struct text line = {0};
    int count = 0;

    text_cell_add_csv(&line, text);
    text_add_string(&line, ",end\n");
    REQUIRE(csv_init(&parser, CSV_STRICT) == 0);
    REQUIRE(csv_parse(&parser, line.bytes, line.size, check_cell, NULL, &count) == line.size);
    REQUIRE(count == 2);
    csv_free(&parser);
    text_free(&line);
    free(text);
    return true;
}

static bool write_number(struct input input)
{
    unsigned char bytes[8];
    struct text made = {0};

    input_bytes(&input, bytes, sizeof bytes);
    for (enum scalar type = 0; type <= SCALAR_BOOL; type++) {
        text_clear(&made);
        number_add_plain(&made, scalar_load(type, bytes), type);
        REQUIRE(text_equal(made.bytes, value_format(scalar_load(type, bytes), type).text));
    }
    text_free(&made);
    return true;
}

bool fuzz_one(struct input input)
{
    static const struct choice choices[] = {
        {'w', filter_row}, {'c', choose_columns}, {'t', write_text}, {'n', write_number}};

    if (!all.count)
        make_row();
    return input_choose(input, choices, COUNT_OF(choices));
}
