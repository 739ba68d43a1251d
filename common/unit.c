#include "common/unit.h"

#include <inttypes.h>
#include <string.h>

bool unit_unknown_name(const struct app *app, const char *name, struct error *err)
{
    struct text names = {0};

    for (int i = 0; i < app->param_count; i++)
        text_add_item(&names, app->params[i].name);
    for (int i = 0; i < app->buffer_count; i++)
        if (app->buffers[i].role == ROLE_INPUT)
            text_add_item(&names, app->buffers[i].name);
    error_record(err, ERR_INVALID, "%s has no parameter or input \"%.60s\"; it takes %s", app->name,
                 name, names.size ? names.bytes : "none");
    text_free(&names);
    return false;
}

static bool check_names(const struct app *app, const json_t *json, const char *key,
                        struct error *err)
{
    json_t *members, *member;
    const char *name;

    if (!json_has(json, key))
        return true;
    if (!json_get_object(json, key, SIZE_MAX, &members, err))
        return false;
    json_object_foreach(members, name, member) {
        const int buffer = app_find_buffer(app, name);

        if (text_equal(key, "params") ? app_find_param(app, name) < 0
                                      : buffer < 0 || app->buffers[buffer].role != ROLE_INPUT)
            return unit_unknown_name(app, name, err) || error_prefix(err, "\"%s\"", key);
    }
    return true;
}

static bool read_param(const struct app *app, const struct param *param, const json_t *json,
                       struct value *value, struct error *err)
{
    if (!json) {
        *value = param->preset;
        return param->has_preset ||
               error_set(err, ERR_INVALID, "%s needs a value for %s", app->name, param->name);
    }
    if (json_to_value(json, param->type, value) && value_order(*value, param->least) >= 0 &&
        value_order(*value, param->greatest) <= 0)
        return true;
    return error_set(err, ERR_INVALID, "%s is %.70s, but %s takes %s from %s to %s", param->name,
                     json_string_length(json) ? json_string_value(json) : json_brief(json).text,
                     app->name, scalar_is_real(param->type) ? "a number" : "a whole number",
                     value_format(param->least, param->type).text,
                     value_format(param->greatest, param->type).text);
}

static bool read_input(const struct app *app, int index, const json_t *json, struct unit *unit,
                       struct error *err)
{
    const struct buffer *buffer = &app->buffers[index];
    const int64_t element_bytes = (int64_t)buffer->element.size_bytes;
    struct file_ref *input = &unit->inputs[index];

    if (!json)
        return error_set(err, ERR_INVALID, "%s needs a file for its input %s", app->name,
                         buffer->name);
    if (!json_to_file_ref(json, input, err))
        return error_prefix(err, "input %s", buffer->name);
    unit->counts[index] = input->size_bytes / element_bytes;
    return input->size_bytes % element_bytes == 0 ||
           error_set(err, ERR_INVALID,
                     "the file for %s has %" PRId64
                     " bytes, but must hold whole elements of %" PRId64 " bytes each",
                     buffer->name, input->size_bytes, element_bytes);
}

static bool check_requirements(const struct app *app, const struct expr_values *values,
                               struct error *err)
{
    struct value holds;

    for (int i = 0; i < app->requirement_count; i++) {
        if (!expr_evaluate(app->requirements[i], values, &holds, err))
            return false;
        if (!value_is_true(holds))
            return error_set(err, ERR_INVALID, "%s requires %s", app->name,
                             app->requirements[i]->source);
    }
    return true;
}

bool unit_declared_count(const struct buffer *buffer, const struct expr_values *values,
                         int64_t *count, struct error *err)
{
    const wide_int most = FILE_MAX_BYTES / buffer->element.size_bytes;
    wide_int product = 1, number;

    for (int i = 0; i < buffer->dimension_count; i++) {
        if (!expr_evaluate_between(buffer->shape[i], values, "the dimension", 0,
                                   most / GREATER(product, 1), &number, err))
            return false;
        product *= number;
        *count = (int64_t)product;
    }
    if (!buffer->count)
        return true;
    if (!expr_evaluate_between(buffer->count, values, "the count", 0, most, &number, err))
        return false;
    *count = (int64_t)number;
    return !buffer->dimension_count || number == product ||
           error_set(err, ERR_INVALID, "its count is %" PRId64 ", but its shape holds %" PRId64,
                     *count, (int64_t)product);
}

static bool size_buffer(const struct app *app, int index, struct unit *unit, struct error *err)
{
    const struct expr_values values = {.slots = unit->params, .counts = unit->counts};
    const struct buffer *buffer = &app->buffers[index];
    const struct buffer largest = {.element = buffer->element, .count = buffer->max_count};
    int64_t count = buffer->role == ROLE_INPUT ? unit->counts[index] : 1;

    if (!unit_declared_count(buffer->max_count ? &largest : buffer, &values, &count, err))
        return error_prefix(err, "buffer %s", buffer->name);
    if (buffer->role == ROLE_INPUT && count != unit->counts[index])
        return error_set(err, ERR_INVALID,
                         "the file for %s has %" PRId64 " bytes, but these values need %" PRId64,
                         buffer->name, unit->inputs[index].size_bytes,
                         count * (int64_t)buffer->element.size_bytes);
    unit->counts[index] = count;
    unit->memory_bytes += unit_buffer_bytes(app, unit, index);
    return unit->memory_bytes <= UNIT_MAX_MEMORY_BYTES ||
           error_set(err, ERR_INVALID, "the buffers need more than the limit of %s",
                     word_bytes(UNIT_MAX_MEMORY_BYTES).text);
}

static bool take_declared_memory(const struct app *app, const struct expr_values *values,
                                 struct unit *unit, struct error *err)
{
    wide_int size_bytes = 0;
    const bool ok = expr_evaluate_between(app->memory, values, "gpu_bytes", 0,
                                          UNIT_MAX_MEMORY_BYTES, &size_bytes, err);

    unit->memory_bytes = (int64_t)size_bytes;
    return ok;
}

/* What was given for each parameter and input, or NULL. */
struct given {
    const json_t *params[APP_MAX_PARAMS], *inputs[APP_MAX_BUFFERS];
};

static bool read_given(const struct app *app, const struct given *given, struct unit *unit,
                       struct error *err)
{
    const struct expr_values values = {.slots = unit->params, .counts = unit->counts};
    bool ok = true;

    unit->memory_bytes = 0;
    for (int i = 0; ok && i < app->param_count; i++)
        ok = read_param(app, &app->params[i], given->params[i], &unit->params[i], err);
    for (int i = 0; ok && i < app->buffer_count; i++)
        ok = app->buffers[i].role != ROLE_INPUT || read_input(app, i, given->inputs[i], unit, err);
    ok = ok && check_requirements(app, &values, err);
    for (int i = 0; ok && i < app->buffer_count; i++)
        ok = size_buffer(app, i, unit, err);
    return (ok && (!app->memory || take_declared_memory(app, &values, unit, err))) ||
           error_recode(err, ERR_INVALID);
}

bool unit_read(const struct app *app, const json_t *json, struct unit *unit, struct error *err)
{
    const json_t *params = json_object_get(json, "params"),
                 *inputs = json_object_get(json, "inputs");
    struct given given;

    for (int i = 0; i < app->param_count; i++)
        given.params[i] = json_object_get(params, app->params[i].name);
    for (int i = 0; i < app->buffer_count; i++)
        given.inputs[i] = json_object_get(inputs, app->buffers[i].name);
    return check_names(app, json, "params", err) && check_names(app, json, "inputs", err) &&
           read_given(app, &given, unit, err);
}

bool unit_columns_read(const struct app *app, const json_t *names, struct unit_columns *columns,
                       struct error *err)
{
    memset(columns, -1, sizeof *columns);
    for (columns->count = 0; columns->count < json_array_size(names); columns->count++) {
        const char *name = json_string_value(json_array_get(names, columns->count));

        if (!name)
            return error_set(err, ERR_INVALID, "each column must be a name");
        const int param = app_find_param(app, name), buffer = app_find_buffer(app, name);
        if (param < 0 && (buffer < 0 || app->buffers[buffer].role != ROLE_INPUT))
            return unit_unknown_name(app, name, err);
        int *place = param >= 0 ? &columns->params[param] : &columns->inputs[buffer];
        if (*place >= 0)
            return error_set(err, ERR_INVALID, "%s is given twice", name);
        *place = (int)columns->count;
    }
    return true;
}

static const json_t *cell(const json_t *row, int place)
{
    return place < 0 ? NULL : json_array_get(row, (size_t)place);
}

bool unit_read_row(const struct app *app, const struct unit_columns *columns, const json_t *row,
                   struct unit *unit, struct error *err)
{
    struct given given;

    if (!json_is_array(row) || json_array_size(row) != columns->count)
        return error_set(err, ERR_INVALID, "%s must be a list of %s, one for each column",
                         json_brief(row).text, word_count((int64_t)columns->count, "value").text);
    for (int i = 0; i < app->param_count; i++)
        given.params[i] = cell(row, columns->params[i]);
    for (int i = 0; i < app->buffer_count; i++)
        given.inputs[i] = cell(row, columns->inputs[i]);
    return read_given(app, &given, unit, err);
}

bool unit_parse(const struct app *app, const char *text, struct unit *unit, struct error *err)
{
    struct arena arena = {0};
    json_t *json;
    const bool ok =
        json_parse_into(&arena, text, strlen(text), &json, err) && unit_read(app, json, unit, err);

    arena_free(&arena);
    return ok;
}

bool unit_for_setup(const struct app *app, struct unit *unit, struct error *err)
{
    *unit = (struct unit){0};
    for (int i = 0; i < app->buffer_count; i++)
        if (app->buffers[i].role == ROLE_TABLE && !size_buffer(app, i, unit, err))
            return error_recode(err, ERR_INVALID);
    return true;
}

json_t *unit_to_json(const struct app *app, const struct unit *unit)
{
    json_t *params = json_object(), *inputs = NULL;

    for (int i = 0; i < app->param_count; i++)
        json_object_set_new(params, app->params[i].name,
                            json_from_value(unit->params[i], app->params[i].type));
    for (int i = 0; i < app->buffer_count; i++) {
        if (app->buffers[i].role != ROLE_INPUT)
            continue;
        inputs = inputs ? inputs : json_object();
        json_object_set_new(inputs, app->buffers[i].name, json_from_file_ref(&unit->inputs[i]));
    }
    return json_pack("{so so*}", "params", params, "inputs", inputs);
}

/* Names are identifiers, and need no escaping. */
static void add_key(struct text *text, const char *before, const char *name)
{
    text_add_string(text, before);
    text_add_string(text, name);
    text_add_string(text, "\":");
}

static void add_and_release(struct text *text, json_t *json)
{
    json_add_text(text, json);
    json_decref(json);
}

/* Building the object and printing that would triple the cost of a submission. */
void unit_add_text(struct text *text, const struct app *app, const struct unit *unit)
{
    int input_count = 0;

    text_add_string(text, "{\"params\":{");
    for (int i = 0; i < app->param_count; i++) {
        add_key(text, i ? ",\"" : "\"", app->params[i].name);
        add_and_release(text, json_from_value(unit->params[i], app->params[i].type));
    }
    for (int i = 0; i < app->buffer_count; i++) {
        if (app->buffers[i].role != ROLE_INPUT)
            continue;
        add_key(text, input_count++ ? ",\"" : "},\"inputs\":{\"", app->buffers[i].name);
        add_and_release(text, json_from_file_ref(&unit->inputs[i]));
    }
    text_add_string(text, "}}");
}

struct hash unit_digest(const struct app *app, const struct hash *bundle, const struct unit *unit)
{
    struct hasher hasher;
    unsigned char bytes[8];

    hasher_start(&hasher);
    hasher_add(&hasher, bundle, sizeof *bundle);
    for (int i = 0; i < app->param_count; i++) {
        scalar_store(app->params[i].type, unit->params[i], bytes);
        hasher_add(&hasher, bytes, scalar_size(app->params[i].type));
    }
    for (int i = 0; i < app->buffer_count; i++)
        if (app->buffers[i].role == ROLE_INPUT)
            hasher_add(&hasher, &unit->inputs[i].sha256, sizeof(struct hash));
    return hasher_finish(&hasher);
}

int64_t unit_buffer_bytes(const struct app *app, const struct unit *unit, int buffer)
{
    return unit->counts[buffer] * (int64_t)app->buffers[buffer].element.size_bytes;
}
