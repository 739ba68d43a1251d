/* An input is a line with a manifest or an app.json, and perhaps a line with a unit. What is
 * accepted is run on the stand-in device. */
#include <stdlib.h>
#include <string.h>

#include "common/checkpoint.h"
#include "common/compare.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/machine.h"
#include "tests/fuzz/sample.h"

#define SLICES 30

static void check_field(const struct field *field, int depth)
{
    size_t end = 0;

    REQUIRE(depth <= RECORD_MAX_DEPTH && field->member_count <= RECORD_MAX_FIELDS);
    REQUIRE(text_is_identifier(field->name) && field->size_bytes % field->alignment == 0);
    REQUIRE(field->size_bytes >= 1 && field->size_bytes <= RECORD_MAX_BYTES);
    REQUIRE(field->tolerance.relative >= 0 && field->tolerance.absolute >= 0);
    for (int i = 0; i < field->member_count; i++) {
        const struct field *member = &field->members[i];

        check_field(member, depth + 1);
        REQUIRE(member->offset >= end && member->offset - end < member->alignment &&
                member->offset % member->alignment == 0);
        end = member->offset + member->size_bytes * (size_t)member->count;
    }
    REQUIRE(end <= field->size_bytes);
}

static void mark_scalar(void *context, const char *path, enum scalar type, size_t offset)
{
    unsigned char *bytes = context;

    REQUIRE(path[0] && offset % scalar_size(type) == 0 && !bytes[offset]);
    memset(bytes + offset, 1, scalar_size(type));
}

static bool agree(const struct field *element, const unsigned char *a, const unsigned char *b)
{
    struct comparison comparison = {0};
    struct difference difference = {0};

    comparison_add(&comparison, element, a, b, 0, 1);
    const bool agreed = comparison_end(&comparison, &difference);
    REQUIRE(agreed == !difference.text.size);
    text_free(&difference.text);
    return agreed;
}

/* Reports that differ only in their padding agree, and in a plain record there is none. */
static void check_comparison(const struct field *element)
{
    unsigned char *marked = memory_new(element->size_bytes, 1);
    unsigned char *filled = memset(memory_new(element->size_bytes, 1), 1, element->size_bytes);

    record_each_scalar(element, mark_scalar, marked);
    REQUIRE(agree(element, marked, filled));
    REQUIRE(!element->is_plain || memcmp(marked, filled, element->size_bytes) == 0);
    filled[0] = 2;
    REQUIRE(!element->is_plain || !agree(element, marked, filled));
    free(marked);
    free(filled);
}

/* Returns where the steps from `first` to `end` stop. */
static int check_steps(const struct app *app, int first, int end, int depth)
{
    REQUIRE(depth <= APP_MAX_LOOP_DEPTH && first < end);
    while (first < end) {
        const struct step *step = &app->steps[first];
        const bool is_loop = step->kind == STEP_REPEAT || step->kind == STEP_SPLIT;
        const bool writes = step->kind == STEP_FILL || step->kind == STEP_COPY ||
                            step->kind == STEP_SWAP || step->kind == STEP_FROM_SYMBOL;
        const struct buffer *to = &app->buffers[step->to.buffer];

        REQUIRE(step->end ==
                (is_loop ? check_steps(app, first + 1, step->end, depth + 1) : first + 1));
        REQUIRE(step->slot >= app->param_count && step->slot + 1 < APP_MAX_SLOTS);
        REQUIRE(!writes || (to->role != ROLE_INPUT && !to->file &&
                            (to->role == ROLE_TABLE) == (first < app->setup_count)));
        first = step->end;
    }
    return first;
}

static void check_app(const struct app *app)
{
    REQUIRE(text_is_name(app->name) && app->output_count >= 1);
    for (int i = 0; i < app->buffer_count; i++) {
        const struct buffer *buffer = &app->buffers[i];

        REQUIRE(app_find_buffer(app, buffer->name) == i && app_find_param(app, buffer->name) < 0);
        REQUIRE(!buffer->file || (buffer->role == ROLE_TABLE && text_is_name(buffer->file)));
        check_field(&buffer->element, 0);
        if (buffer->element.size_bytes <= 256)
            check_comparison(&buffer->element);
    }
    REQUIRE(!app->setup_count || check_steps(app, 0, app->setup_count, 0) == app->setup_count);
    REQUIRE(check_steps(app, app->setup_count, app->step_count, 0) == app->step_count);
}

static void check_files(const struct manifest *manifest)
{
    const struct device devices[] = {{.kind = DEVICE_CUDA, .arch = 90, .driver = 13000},
                                     {.kind = DEVICE_CPU, .machine = "x86_64"}};
    const struct bundle_file *files[MANIFEST_MAX_FILES];

    for (int i = 0; i < manifest->file_count; i++)
        REQUIRE(text_is_name(manifest->files[i].name) &&
                !text_equal(manifest->files[i].name, MANIFEST_FILE) &&
                !text_equal(manifest->files[i].name, SIGNATURE_FILE));
    for (size_t i = 0; i < COUNT_OF(devices); i++) {
        struct error err = {0};

        if (!fuzz_outcome(manifest_runs_on(manifest, &devices[i], &err), &err))
            continue;
        for (int k = manifest_files_for(manifest, devices[i].kind, files) - 1; k >= 0; k--)
            REQUIRE(files[k] && files[k]->ref.size_bytes <= (k ? FILE_MAX_BYTES : CODE_MAX_BYTES));
    }
}

static void run(const struct manifest *manifest, const struct unit *unit, int first, int end)
{
    static struct machine machine;

    if (machine_variable_bytes(manifest) > MACHINE_KEPT_BYTES)
        return;
    machine_start(&machine, manifest, unit, first, end, 0);
    machine_run(&machine, SLICES);
    machine_stop(&machine);
}

static void check_manifest(const struct manifest *manifest, struct input values)
{
    const struct app *app = &manifest->app;
    json_t *json = input_json(values);
    struct unit tables, unit;
    struct error err = {0};

    check_app(app);
    check_files(manifest);
    REQUIRE_OK(unit_for_setup(app, &tables, &err), err);
    if (app->setup_count)
        run(manifest, &tables, 0, app->setup_count);
    if (fuzz_outcome(unit_read(app, json, &unit, &err), &err)) {
        check_unit(app, &unit);
        for (int i = 0; i < app->buffer_count; i++)
            REQUIRE(app->buffers[i].role != ROLE_TABLE || unit.counts[i] == tables.counts[i]);
        REQUIRE(checkpoint_half_bytes(manifest, &unit, 0) <= 2 * UNIT_MAX_MEMORY_BYTES);
        run(manifest, &unit, app->setup_count, app->step_count);
    }
    json_decref(json);
}

static json_t *type_for(const struct app *app, const struct argument *argument, int place)
{
    static const char *const numbers[] = {"f64", "u64", "i32", "f32", "u8"};
    const bool is_table = app->buffers[argument->span.buffer].role == ROLE_TABLE;

    if (argument->kind != ARGUMENT_PARTS)
        return json_string(argument->scalar ? numbers[place % COUNT_OF(numbers)]
                           : is_table       ? CONST_POINTER_PARAM
                                            : POINTER_PARAM);
    json_t *members = json_object();
    for (int i = 0; i < argument->part_count; i++)
        json_object_set_new(members, argument->parts[i].path,
                            json_pack("[io]", 8 * i, type_for(app, &argument->parts[i], i)));
    return json_pack("{si so}", "size", GREATER(8 * argument->part_count, 1), "members", members);
}

static json_t *signature_for(const struct app *app, const struct step *step)
{
    json_t *params = json_array();

    for (int i = 0; i < step->arg_count; i++)
        json_array_append_new(params, type_for(app, &step->args[i], i));
    return json_pack("{so}", "params", params);
}

/* NULL if there are none. */
static json_t *symbols_for(const struct app *app)
{
    json_t *symbols = app->symbol_count ? json_object() : NULL;

    for (int i = 0; i < app->symbol_count; i++)
        json_object_set_new(symbols, app->symbols[i], json_pack("{si}", "size", 64));
    for (const struct step *step = app->steps; step < app->steps + app->step_count; step++)
        if (step->kind == STEP_SET_SYMBOL)
            json_object_set_new(symbols, app->symbols[step->symbol], type_for(app, step->args, 0));
    return symbols;
}

/* Stands in for the builder, so that a changed plan need not wait for its signatures to change. */
static void add_manifest_for(struct text *text, json_t *json, const struct app *app)
{
    json_t *kernels = json_object();
    json_t *files = json_pack("{so}", "cpu.so", json_from_file_ref(&(struct file_ref){0}));
    struct unit tables;
    struct error unused;

    for (int i = 0; i < app->step_count; i++)
        if (app->steps[i].kind == STEP_KERNEL)
            json_object_set_new(kernels, app->kernels[app->steps[i].kernel],
                                signature_for(app, &app->steps[i]));
    for (int i = 0; i < app->buffer_count; i++)
        if (app->buffers[i].file && unit_for_setup(app, &tables, &unused))
            json_object_set_new(files, app->buffers[i].file,
                                json_from_file_ref(&(struct file_ref){
                                    .size_bytes = unit_buffer_bytes(app, &tables, i)}));
    json_t *manifest =
        json_pack("{ss si ss sO so so* so s{ss ss}}", "type", MANIFEST_TYPE, "format",
                  app->needs_format_2 ? 2 : MANIFEST_FORMAT, "kind", "kernels", "app", json,
                  "kernels", kernels, "symbols", symbols_for(app), "files", files, "cpu", "file",
                  "cpu.so", "machine", "x86_64");
    json_add_text(text, manifest);
    json_decref(manifest);
}

static void add_manifest(struct text *text, struct input line)
{
    static struct app app;
    const bool is_manifest = memmem(line.bytes, line.size, MANIFEST_TYPE, strlen(MANIFEST_TYPE));
    json_t *json = is_manifest ? NULL : input_json(line);
    struct error err = {0};

    if (!json)
        text_add(text, line.bytes, line.size);
    else if (fuzz_outcome(app_read(json, &app, &err), &err))
        add_manifest_for(text, json, &app);
    app_free(&app);
    json_decref(json);
}

bool fuzz_one(struct input input)
{
    struct text text = {0};
    struct manifest *manifest;
    struct error err = {0};

    add_manifest(&text, input_line(&input));
    const bool ok = fuzz_outcome(manifest_parse(&text, &manifest, &err), &err);
    REQUIRE(ok == (manifest != NULL));
    if (ok)
        check_manifest(manifest, input);
    manifest_free(manifest);
    text_free(&text);
    return ok;
}
