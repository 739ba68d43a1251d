#include "common/app.h"

#include <stdlib.h>
#include <string.h>

#include "common/plan.h"

#define MAX_REQUIREMENTS 64

static const char *const role_names[] = {"state", "input", "table", "result", "output", NULL};

struct reader {
    struct app *app;
    struct expr_name names[APP_MAX_PARAMS + APP_MAX_BUFFERS];
    struct expr_scope scope; /* grows as parameters and buffers become known */
};

static bool check_description(const json_t *json, struct error *err)
{
    const char *unused;

    return !json_has(json, "description") || json_get_string(json, "description", &unused, err);
}

static bool read_param_value(const json_t *json, const char *key, const struct param *param,
                             struct value *value, struct error *err)
{
    const json_t *member = json_object_get(json, key);
    struct value found;

    if (!member)
        return true;
    if (!json_to_value(member, param->type, &found) || value_order(found, param->least) < 0 ||
        value_order(found, param->greatest) > 0) {
        error_record(err, ERR_INVALID, "\"%s\" is %s, but must be a %s from %s to %s", key,
                     json_brief(member).text, scalar_names[param->type],
                     value_format(param->least, param->type).text,
                     value_format(param->greatest, param->type).text);
        return json_blame(json, key, err);
    }
    *value = found;
    return true;
}

static bool read_param(struct reader *reader, const char *name, const json_t *json,
                       struct error *err)
{
    static const char *const keys[] = {"type", "min", "max", "default", "description", NULL};
    struct app *app = reader->app;
    struct param *param = &app->params[app->param_count];
    int type;

    if (!expr_check_new_name(&reader->scope, name, err) || !json_check_keys(json, keys, err) ||
        !check_description(json, err) || !json_get_choice(json, "type", scalar_names, &type, err))
        return false;
    *param = (struct param){arena_string(&app->arena, name), type, scalar_least(type),
                            scalar_greatest(type), .has_preset = json_has(json, "default")};
    reader->names[reader->scope.name_count++] =
        (struct expr_name){param->name, app->param_count++, NULL};
    return read_param_value(json, "min", param, &param->least, err) &&
           read_param_value(json, "max", param, &param->greatest, err) &&
           read_param_value(json, "default", param, &param->preset, err);
}

static bool check_buffer_keys(const json_t *json, enum role role, struct error *err)
{
    static const char *const keys[][11] = {
        [ROLE_STATE] = {"role", "type", "fields", "count", "shape", "max_count", "description"},
        [ROLE_INPUT] = {"role", "type", "fields", "count", "shape", "description"},
        [ROLE_TABLE] = {"role", "type", "fields", "count", "shape", "file", "description"},
        [ROLE_RESULT] = {"role", "type", "fields", "rtol", "atol", "description"},
        [ROLE_OUTPUT] = {"role", "type", "fields", "count", "shape", "max_count", "rtol", "atol",
                         "compare", "description"},
    };

    return json_check_keys(json, keys[role], err) && check_description(json, err);
}

static bool read_table_file(struct app *app, const json_t *json, struct buffer *buffer,
                            struct error *err)
{
    const char *file;

    if (!json_has(json, "file"))
        return true;
    if (!json_get_string(json, "file", &file, err))
        return false;
    buffer->file = arena_string(&app->arena, file);
    return text_is_name(file) ||
           error_set(err, ERR_INVALID,
                     "\"file\" must lie beside app.json, and be named with " NAME_RULE);
}

static bool read_buffer(struct reader *reader, const char *name, const json_t *json,
                        struct error *err)
{
    struct app *app = reader->app;
    struct buffer *buffer = &app->buffers[app->buffer_count++];
    int role = ROLE_STATE;

    buffer->name = arena_string(&app->arena, name);
    buffer->is_compared = true;
    if (!expr_check_new_name(&reader->scope, name, err) ||
        (json_has(json, "role") && !json_get_choice(json, "role", role_names, &role, err)) ||
        !check_buffer_keys(json, role, err) ||
        !record_read(json, buffer->name, &app->arena, &buffer->element, err) ||
        (json_has(json, "compare") && !json_get_bool(json, "compare", &buffer->is_compared, err)))
        return false;
    buffer->role = role;
    if (role == ROLE_RESULT && buffer->element.size_bytes > INLINE_MAX_BYTES)
        return error_set(err, ERR_INVALID, "a result holds at most %s; use an output for more",
                         word_bytes(INLINE_MAX_BYTES).text);
    if (role != ROLE_RESULT && role != ROLE_OUTPUT)
        return read_table_file(app, json, buffer, err);
    if (app->output_count == APP_MAX_OUTPUTS)
        return error_set(err, ERR_INVALID, "an app has at most %d results and outputs",
                         APP_MAX_OUTPUTS);
    app->outputs[app->output_count++] = app->buffer_count - 1;
    return true;
}

static bool read_shape(const json_t *json, const struct expr_scope *scope, struct buffer *buffer,
                       struct error *err)
{
    json_t *shape, *dimension;
    size_t i;

    if (!json_has(json, "shape"))
        return true;
    if (!json_get_array(json, "shape", APP_MAX_DIMENSIONS, &shape, err))
        return false;
    json_array_foreach(shape, i, dimension)
        if (!expr_parse(dimension, scope, &buffer->shape[buffer->dimension_count++], err))
            return error_prefix(err, "\"shape\"");
    return true;
}

/* Returns whether only a run can tell the expression's value. */
static bool note_uses(const struct app *app, const struct expr *expr, struct buffer *buffer)
{
    const uint64_t reads = expr_buffers(expr, OP_READ), measures = expr_buffers(expr, OP_LENGTH);
    bool needs_run = reads != 0;

    buffer->reads |= reads;
    buffer->measures |= measures;
    for (int i = 0; i < app->buffer_count; i++)
        needs_run |= measures >> i & 1 && app->buffers[i].max_count;
    return needs_run;
}

static bool read_bound(struct reader *reader, const json_t *json, struct buffer *buffer,
                       struct error *err)
{
    struct app *app = reader->app;
    const bool count_needs_run = note_uses(app, buffer->count, buffer);

    for (int i = 0; i < buffer->dimension_count; i++)
        buffer->run_dimensions |= (unsigned)note_uses(app, buffer->shape[i], buffer) << i;
    if (!json_has(json, "max_count"))
        return !(count_needs_run || buffer->run_dimensions) ||
               error_set(err, ERR_INVALID, "its size depends on what a buffer holds, %s",
                         buffer->role == ROLE_INPUT
                             ? "which an input's cannot"
                             : "so it needs a \"max_count\" from parameters and inputs' lengths");
    if (!buffer->count && !buffer->dimension_count)
        return error_set(err, ERR_INVALID, "\"max_count\" needs a \"count\" or a \"shape\"");
    /* The server works that one out from the file's size. */
    if (buffer->role == ROLE_OUTPUT && buffer->run_dimensions & (buffer->run_dimensions - 1))
        return error_set(err, ERR_INVALID,
                         "only one dimension of an output may depend on what a buffer holds");
    buffer->is_bounded = app->needs_format_2 = true;
    return expr_parse(json_object_get(json, "max_count"), &reader->scope, &buffer->max_count,
                      err) ||
           error_prefix(err, "\"max_count\"");
}

static bool read_size(struct reader *reader, const json_t *json, struct buffer *buffer,
                      struct error *err)
{
    /* A table outlives its units, so its size may depend on nothing. */
    struct expr_scope scope = buffer->role == ROLE_TABLE
                                  ? (struct expr_scope){.arena = reader->scope.arena}
                                  : reader->scope;

    scope.may_read_buffers = true;
    if (!read_shape(json, &scope, buffer, err))
        return false;
    if (json_has(json, "count") &&
        !expr_parse(json_object_get(json, "count"), &scope, &buffer->count, err))
        return error_prefix(err, "\"count\"");
    if (!read_bound(reader, json, buffer, err))
        return false;
    /* A lone record is usual. An array of one is more likely a count left out. */
    return buffer->count || buffer->dimension_count || buffer->element.members || buffer->file ||
           buffer->role == ROLE_INPUT || buffer->role == ROLE_RESULT ||
           error_set(err, ERR_INVALID, "it needs a \"count\" or a \"shape\"");
}

static void add_buffer_name(struct reader *reader, int index)
{
    const struct buffer *buffer = &reader->app->buffers[index];

    reader->names[reader->scope.name_count++] =
        (struct expr_name){buffer->name, index, &buffer->element};
}

static bool read_requirements(struct reader *reader, const json_t *json, struct error *err)
{
    struct app *app = reader->app;
    json_t *list, *item;
    size_t i;

    if (!json_has(json, "require"))
        return true;
    if (!json_get_array(json, "require", MAX_REQUIREMENTS, &list, err))
        return false;
    app->requirements = arena_new(&app->arena, json_array_size(list), sizeof(struct expr *));
    json_array_foreach(list, i, item)
        if (!expr_parse(item, &reader->scope, &app->requirements[app->requirement_count++], err))
            return error_prefix(err, "require[%zu]", i);
    return true;
}

/* Inputs' lengths come from their files, so they are known first. Each other length is known to
 * the buffers after it. */
static bool read_sizes(struct reader *reader, const json_t *json, struct error *err)
{
    struct app *app = reader->app;
    const json_t *buffers = json_object_get(json, "buffers");

    for (int i = 0; i < app->buffer_count; i++)
        if (app->buffers[i].role == ROLE_INPUT)
            add_buffer_name(reader, i);
    if (!read_requirements(reader, json, err))
        return false;
    for (int i = 0; i < app->buffer_count; i++) {
        struct buffer *buffer = &app->buffers[i];

        if (!read_size(reader, json_object_get(buffers, buffer->name), buffer, err)) {
            json_blame(buffers, buffer->name, err);
            return error_prefix(err, "buffers.%s", buffer->name);
        }
        if (buffer->role != ROLE_INPUT)
            add_buffer_name(reader, i);
    }
    return true;
}

static bool read_each(struct reader *reader, const json_t *json, const char *key, size_t most,
                      bool (*read)(struct reader *, const char *, const json_t *, struct error *),
                      struct error *err)
{
    json_t *members, *member;
    const char *name;

    if (!json_get_object(json, key, most, &members, err))
        return false;
    json_object_foreach(members, name, member) {
        if (!read(reader, name, member, err)) {
            json_blame(members, name, err);
            return error_prefix(err, "%s.%.60s", key, name);
        }
    }
    return true;
}

static bool add_column(json_t *columns, const char *name, struct error *err)
{
    if (json_has(columns, name))
        return error_set(err, ERR_INVALID,
                         "the results would have two columns called \"%s\": the parameters, the "
                         "result's fields and \"unit\" must all differ",
                         name);
    json_object_set_new(columns, name, json_null());
    return true;
}

static bool add_columns(json_t *columns, const struct field *result, struct error *err)
{
    if (!result->members)
        return add_column(columns, result->name, err);
    for (int i = 0; i < result->member_count; i++)
        if (!add_column(columns, result->members[i].name, err))
            return false;
    return true;
}

static bool check_outputs(const struct app *app, struct error *err)
{
    json_t *columns = json_pack("{sn}", "unit");
    bool ok = true, any_compared = false;

    for (int i = 0; ok && i < app->param_count; i++)
        ok = add_column(columns, app->params[i].name, err);
    for (int i = 0; ok && i < app->output_count; i++) {
        const struct buffer *buffer = &app->buffers[app->outputs[i]];

        any_compared |= buffer->is_compared;
        ok = buffer->role != ROLE_RESULT || add_columns(columns, &buffer->element, err);
    }
    json_decref(columns);
    return ok && (any_compared ||
                  error_set(err, ERR_INVALID,
                            "\"buffers\" needs one with the role \"result\", or an \"output\" that "
                            "is compared: otherwise nothing could be validated"));
}

static bool read_name(const json_t *json, struct app *app, struct error *err)
{
    const char *name;

    if (!json_get_string(json, "name", &name, err))
        return false;
    app->name = arena_string(&app->arena, name);
    if (text_is_name(name))
        return true;
    error_record(err, ERR_INVALID, "\"name\" is \"%.70s\", but must be " NAME_RULE, name);
    return json_blame(json, "name", err);
}

bool app_read_declarations(const json_t *json, struct app *app, struct error *err)
{
    struct reader reader = {.app = app};

    *app = (struct app){0};
    reader.scope = (struct expr_scope){.names = reader.names, .arena = &app->arena};
    return read_name(json, app, err) && check_description(json, err) &&
           (!json_has(json, "params") ||
            read_each(&reader, json, "params", APP_MAX_PARAMS, read_param, err)) &&
           read_each(&reader, json, "buffers", APP_MAX_BUFFERS, read_buffer, err) &&
           read_sizes(&reader, json, err) && check_outputs(app, err);
}

struct expr_scope app_scope(struct app *app,
                            struct expr_name names[APP_MAX_PARAMS + APP_MAX_BUFFERS])
{
    struct expr_scope scope = {.names = names, .arena = &app->arena};

    for (int i = 0; i < app->param_count; i++)
        names[scope.name_count++] = (struct expr_name){app->params[i].name, i, NULL};
    for (int i = 0; i < app->buffer_count; i++)
        names[scope.name_count++] =
            (struct expr_name){app->buffers[i].name, i, &app->buffers[i].element};
    return scope;
}

bool app_read(const json_t *json, struct app *app, struct error *err)
{
    static const char *const keys[] = {"format",  "name",     "description", "sources",
                                       "flags",   "min_arch", "params",      "require",
                                       "buffers", "setup",    "plan",        NULL};
    struct expr_name names[APP_MAX_PARAMS + APP_MAX_BUFFERS];

    *app = (struct app){0};
    if (!json_check_format(json, APP_FORMAT, err) || !json_check_keys(json, keys, err) ||
        !app_read_declarations(json, app, err))
        return false;
    const struct expr_scope declared = app_scope(app, names);
    return plan_read(json, &declared, app, err);
}

void app_free(struct app *app)
{
    arena_free(&app->arena);
}

int app_input_count(const struct app *app)
{
    int count = 0;

    for (int i = 0; i < app->buffer_count; i++)
        count += app->buffers[i].role == ROLE_INPUT;
    return count;
}

int app_find_param(const struct app *app, const char *name)
{
    for (int i = 0; i < app->param_count; i++)
        if (text_equal(app->params[i].name, name))
            return i;
    return -1;
}

int app_find_buffer(const struct app *app, const char *name)
{
    for (int i = 0; i < app->buffer_count; i++)
        if (text_equal(app->buffers[i].name, name))
            return i;
    return -1;
}
