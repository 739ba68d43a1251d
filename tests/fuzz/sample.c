#include "tests/fuzz/sample.h"

#include <string.h>

#include "tests/fuzz/fuzz.h"

#define ZEROS "0000000000000000000000000000000000000000000000000000000000000000"

static const char manifest_json[] =
    "{'type': 'lull-bundle', 'format': 1, 'kind': 'kernels', 'app': {'format': 1, 'name': 'sample',"
    " 'params': {'n': {'type': 'u32', 'min': 1, 'max': 100000, 'default': 2},"
    "  'seed': {'type': 'u64', 'default': 1}, 'heat': {'type': 'f32', 'default': 0.1},"
    "  'x': {'type': 'f64', 'default': 0}, 'wraps': {'type': 'bool', 'default': false}},"
    " 'require': ['len(start) <= n * 8'],"
    " 'buffers': {'start': {'role': 'input', 'type': 'u16'},"
    "  'sums': {'role': 'result', 'fields': {'total': 'u64', 'mean': {'type': 'f32', 'rtol': 0.1},"
    "   'peak': {'count': 2, 'fields': {'at': 'i16', 'seen': 'bool'}}, 'ratio': 'f32'}},"
    "  'now': {'role': 'output', 'type': 'f64', 'count': 'n'},"
    "  'none': {'role': 'output', 'type': 'u8', 'count': 0},"
    "  'next': {'type': 'f64', 'count': 'n'}},"
    " 'plan': [{'let': 'half', 'value': 'n / 2'},"
    "  {'repeat': 4, 'index': 'pass', 'scratch': ['next'], 'do': ["
    "   {'split': [-3, 'n'], 'multiple': 2, 'max': 4, 'do': ["
    "    {'kernel': 'step', 'grid': 'length', 'block': 1,"
    "     'args': [{'buffer': 'next', 'offset': 'max(first, 0)'}, 'seed + pass - floor(half) + "
    "n']},"
    "    {'repeat': 2, 'until': 'sums.peak[pass % 2].seen and wraps', 'at_cap': 'continue', 'do': ["
    "     {'kernel': 'step', 'grid': 1, 'block': 1, 'args': ['sums', '-first * -length % 9']}]}]},"
    "   {'swap': ['now', 'next']}]},"
    "  {'fill': 'next', 'value': 'heat'}, {'copy': 'next', 'to': 'now', 'count': 1}]},"
    " 'kernels': {'step': {'params': ['buffer', 'u64']}},"
    " 'cpu': {'file': 'cpu.so', 'machine': 'x86_64'},"
    " 'files': {'cpu.so': {'size': 1, 'sha256': '" ZEROS "'}}}";

const struct text *sample_text(void)
{
    static struct text text;

    if (!text.size) {
        json_t *json = fuzz_json(manifest_json);

        json_add_text(&text, json);
        json_decref(json);
    }
    return &text;
}

const struct manifest *sample_manifest(void)
{
    static struct manifest *manifest;
    struct error err;

    if (!manifest)
        REQUIRE_OK(manifest_parse(sample_text(), &manifest, &err), err);
    return manifest;
}

struct unit sample_unit(int n)
{
    json_t *json = json_pack("{s{si} s{s{si ss}}}", "params", "n", n, "inputs", "start", "size", 4,
                             "sha256", ZEROS);
    struct unit unit;
    struct error err;

    REQUIRE_OK(unit_read(&sample_manifest()->app, json, &unit, &err), err);
    json_decref(json);
    return unit;
}

static void check_unit_limits(const struct app *app, const struct unit *unit)
{
    int64_t memory_bytes = 0;

    for (int i = 0; i < app->param_count; i++) {
        const struct param *param = &app->params[i];
        const int from_least = value_order(unit->params[i], param->least);
        unsigned char bytes[8];

        REQUIRE((from_least == 0 || from_least == 1) &&
                value_order(unit->params[i], param->greatest) <= 0);
        scalar_store(param->type, unit->params[i], bytes);
        REQUIRE(fuzz_same_value(scalar_load(param->type, bytes), unit->params[i]));
    }
    for (int i = 0; i < app->buffer_count; i++) {
        const int64_t size_bytes = unit_buffer_bytes(app, unit, i);

        REQUIRE(size_bytes >= 0 && size_bytes <= FILE_MAX_BYTES);
        REQUIRE(app->buffers[i].role != ROLE_INPUT || size_bytes == unit->inputs[i].size_bytes);
        REQUIRE(app->buffers[i].role != ROLE_RESULT || unit->counts[i] == 1);
        memory_bytes += size_bytes;
    }
    REQUIRE(memory_bytes == unit->memory_bytes && memory_bytes <= UNIT_MAX_MEMORY_BYTES);
}

void check_unit(const struct app *app, const struct unit *unit)
{
    json_t *json = unit_to_json(app, unit);
    struct text stored = {0}, printed = {0};
    struct unit again;
    struct error err;

    check_unit_limits(app, unit);
    unit_add_text(&stored, app, unit);
    json_add_text(&printed, json);
    REQUIRE(text_equal(stored.bytes, printed.bytes));
    REQUIRE_OK(unit_parse(app, stored.bytes, &again, &err), err);
    const struct hash before = unit_digest(app, &(struct hash){0}, unit),
                      after = unit_digest(app, &(struct hash){0}, &again);
    REQUIRE(hash_equal(&before, &after) && again.memory_bytes == unit->memory_bytes);
    json_decref(json);
    text_free(&stored);
    text_free(&printed);
}

void check_outputs(const struct app *app, const struct unit *unit, const struct text *packed)
{
    struct output outputs[APP_MAX_OUTPUTS];
    struct text again = {0}, row = {0};
    json_t *report = json_object(), *read_back;
    struct error err;

    REQUIRE_OK(outputs_unpack(app, packed->bytes, packed->size, outputs, &err), err);
    for (int i = 0; i < app->output_count; i++) {
        REQUIRE(outputs[i].size_bytes == unit_buffer_bytes(app, unit, app->outputs[i]));
        json_object_set_new(report, app->buffers[app->outputs[i]].name,
                            output_to_json(&outputs[i]));
    }
    REQUIRE_OK(outputs_from_json(app, unit, report, &again, &err), err);
    REQUIRE(again.size == packed->size && memcmp(again.bytes, packed->bytes, again.size) == 0);

    json_t *result = outputs_result_json(app, outputs);
    json_add_text(&row, result);
    REQUIRE_OK(json_parse(row.bytes, row.size, &read_back, &err), err);
    REQUIRE(json_equal(result, read_back));
    json_decref(result);
    json_decref(read_back);
    json_decref(report);
    text_free(&again);
    text_free(&row);
}
