#include "common/plan.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NAME_MAX_CHARACTERS 200

struct reader {
    struct app *app;
    struct expr_name names[APP_MAX_SLOTS + APP_MAX_BUFFERS];
    struct expr_scope scope;
    int slot_count, depth;
    bool in_setup;
    uint64_t filled_tables;       /* those that the setup names */
    uint64_t named, named_before; /* the buffers that steps name: up to now, and before this one */
    const char *failed_at;
};

static bool read_steps(struct reader *reader, const json_t *owner, const char *key,
                       const char *outer, struct error *err);

static bool read_optional(struct reader *reader, const json_t *json, const char *key,
                          const struct expr **expr, struct error *err)
{
    return !json_has(json, key) ||
           expr_parse(json_object_get(json, key), &reader->scope, expr, err) ||
           error_prefix(err, "\"%s\"", key);
}

static bool read_required(struct reader *reader, const json_t *json, const char *key,
                          const struct expr **expr, struct error *err)
{
    if (!json_has(json, key))
        return error_set(err, ERR_INVALID, "\"%s\" is missing", key);
    return read_optional(reader, json, key, expr, err);
}

/* Takes the next slot, and gives it the name at `key`, or else `preset`, or else none. */
static bool bind(struct reader *reader, const json_t *json, const char *key, const char *preset,
                 struct error *err)
{
    const int slot = reader->slot_count++;
    const char *name = preset;

    if (slot >= APP_MAX_SLOTS - 2)
        return error_set(err, ERR_INVALID, "the app has too many names");
    if (json_has(json, key) && !json_get_string(json, key, &name, err))
        return false;
    if (!name)
        return true;
    if (!expr_check_new_name(&reader->scope, name, err)) {
        error_append(err, "; choose another with \"%s\"", key);
        return false;
    }
    reader->names[reader->scope.name_count++] =
        (struct expr_name){arena_string(&reader->app->arena, name), slot, NULL};
    return true;
}

static const struct expr_name *find_buffer(const struct reader *reader, const json_t *json)
{
    const struct expr_name *found =
        json_is_string(json) ? expr_find_name(&reader->scope, json_string_value(json)) : NULL;

    return found && found->element ? found : NULL;
}

/* Otherwise the count would be fixed from zeros, and the buffer be empty with no word of it. */
static bool check_count_is_ready(const struct reader *reader, const struct buffer *buffer,
                                 struct error *err)
{
    for (int i = 0; i < reader->app->buffer_count; i++) {
        const struct buffer *read = &reader->app->buffers[i];

        if ((buffer->reads & ~reader->named_before) >> i & 1 && read->role != ROLE_INPUT &&
            read->role != ROLE_TABLE)
            return error_set(err, ERR_INVALID,
                             "the size of %s is fixed here, at its first use, but it reads %s, "
                             "which no earlier step sets",
                             buffer->name, read->name);
    }
    return true;
}

static bool read_buffer(struct reader *reader, const json_t *json, int *buffer, struct error *err)
{
    const struct expr_name *found = find_buffer(reader, json);

    if (found) {
        *buffer = found->index;
        reader->filled_tables |= (uint64_t)reader->in_setup << found->index;
        reader->named |= UINT64_C(1) << found->index;
        return check_count_is_ready(reader, &reader->app->buffers[found->index], err);
    }
    error_record(err, ERR_INVALID, "%s is not a buffer; %s",
                 json ? json_brief(json).text : "a missing name",
                 reader->in_setup ? "the setup may use only tables:" : "the buffers are");
    for (int i = 0; i < reader->scope.name_count; i++)
        if (reader->names[i].element)
            error_append(err, " %s", reader->names[i].name);
    return false;
}

static bool read_writable(struct reader *reader, const json_t *json, int *index, struct error *err)
{
    if (!read_buffer(reader, json, index, err))
        return false;
    const struct buffer *buffer = &reader->app->buffers[*index];
    if (buffer->role == ROLE_INPUT || buffer->file ||
        (buffer->role == ROLE_TABLE && !reader->in_setup))
        return error_set(err, ERR_INVALID, "%s is read-only; copy it to a state buffer first",
                         buffer->name);
    return true;
}

static bool same_layout(const struct field *a, const struct field *b)
{
    if (a->member_count != b->member_count || a->type != b->type || a->count != b->count)
        return false;
    for (int i = 0; i < a->member_count; i++)
        if (!same_layout(&a->members[i], &b->members[i]))
            return false;
    return true;
}

static bool check_same_type(const struct app *app, const struct step *step, struct error *err)
{
    const struct buffer *from = &app->buffers[step->from.buffer];
    const struct buffer *to = &app->buffers[step->to.buffer];

    return same_layout(&from->element, &to->element) ||
           error_set(err, ERR_INVALID, "%s and %s have different types", from->name, to->name);
}

static bool holds_bytes(const struct app *app, struct span span)
{
    const struct field *element = &app->buffers[span.buffer].element;

    return !element->members && element->type == SCALAR_U8;
}

static bool read_dimensions(struct reader *reader, const json_t *json, const char *key,
                            const struct expr *dimensions[3], struct error *err)
{
    json_t *list = json_object_get(json, key), *item;
    size_t i;

    if (!json_is_array(list))
        return read_required(reader, json, key, &dimensions[0], err);
    if (json_array_size(list) < 1 || json_array_size(list) > 3)
        return error_set(err, ERR_INVALID, "\"%s\" takes one, two or three dimensions", key);
    json_array_foreach(list, i, item)
        if (!expr_parse(item, &reader->scope, &dimensions[i], err))
            return error_prefix(err, "\"%s\"", key);
    return true;
}

/* Anything but a struct. */
static bool read_simple(struct reader *reader, const json_t *json, struct argument *argument,
                        struct error *err)
{
    static const char *const keys[] = {"buffer", "offset", "struct", NULL};

    if (json_is_object(json))
        return json_check_keys(json, keys, err) &&
               read_buffer(reader, json_object_get(json, "buffer"), &argument->span.buffer, err) &&
               read_optional(reader, json, "offset", &argument->span.offset, err);
    if (find_buffer(reader, json))
        return read_buffer(reader, json, &argument->span.buffer, err);
    argument->kind = json_is_null(json) ? ARGUMENT_NULL : ARGUMENT_NUMBER;
    reader->app->needs_format_2 |= json_is_null(json);
    return json_is_null(json) || expr_parse(json, &reader->scope, &argument->scalar, err);
}

static bool read_parts(struct reader *reader, const json_t *json, const char *path,
                       struct argument *whole, struct error *err);

static bool read_inner(struct reader *reader, const json_t *json, const char *outer,
                       struct word ending, struct argument *whole, struct error *err)
{
    char path[NAME_MAX_CHARACTERS + 1];

    if (snprintf(path, sizeof path, "%s%s", outer, ending.text) >= (int)sizeof path)
        return error_set(err, ERR_INVALID, "a member's whole name has at most %d characters",
                         NAME_MAX_CHARACTERS);
    return read_parts(reader, json, path, whole, err);
}

static bool read_members(struct reader *reader, const json_t *json, const char *path,
                         struct argument *whole, struct error *err)
{
    static const char *const keys[] = {"struct", NULL};
    json_t *members, *member;
    const char *name;

    if (!json_check_keys(json, keys, err) ||
        !json_get_object(json, "struct", APP_MAX_PARTS, &members, err))
        return false;
    json_object_foreach(members, name, member) {
        if (!text_is_identifier(name))
            return error_set(err, ERR_INVALID, "\"%.70s\" is not the name of a member", name);
        if (!read_inner(reader, member, path, word_printf(".%s", name), whole, err))
            return false;
    }
    return true;
}

static bool read_parts(struct reader *reader, const json_t *json, const char *path,
                       struct argument *whole, struct error *err)
{
    struct arena *arena = &reader->app->arena;
    json_t *item;
    size_t i;

    whole->kind = ARGUMENT_PARTS;
    reader->app->needs_format_2 = true;
    if (json_has(json, "struct"))
        return read_members(reader, json, path, whole, err);
    json_array_foreach(json, i, item)
        if (!read_inner(reader, item, path, word_printf("[%zu]", i), whole, err))
            return false;
    if (json_is_array(json))
        return true;
    if (whole->part_count == APP_MAX_PARTS)
        return error_set(err, ERR_INVALID, "a value holds at most %d numbers and pointers",
                         APP_MAX_PARTS);
    whole->parts = arena_grow(arena, whole->parts, whole->part_count, sizeof *whole->parts);
    struct argument *part = &whole->parts[whole->part_count++];
    *part = (struct argument){.path = arena_string(arena, path)};
    return read_simple(reader, json, part, err) || (path[0] && error_prefix(err, "%s", path));
}

static bool read_argument(struct reader *reader, const json_t *json, struct argument *argument,
                          struct error *err)
{
    return json_has(json, "struct") ? read_parts(reader, json, "", argument, err)
                                    : read_simple(reader, json, argument, err);
}

/* The builder puts this name into C++ source, so it may hold only what a name can. */
static bool is_source_name(const char *name)
{
    for (const char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("_:<>, -", *at))
            return false;
    return name[0] && strlen(name) <= NAME_MAX_CHARACTERS;
}

static int intern(struct app *app, const char **names, int *count, const char *name)
{
    for (int i = 0; i < *count; i++)
        if (text_equal(names[i], name))
            return i;
    names[*count] = arena_string(&app->arena, name);
    return (*count)++;
}

static bool read_kernel(struct reader *reader, const json_t *json, struct step *step,
                        struct error *err)
{
    json_t *args = NULL, *item;
    const char *name;
    size_t i;

    if (!json_get_string(json, "kernel", &name, err) ||
        !read_dimensions(reader, json, "grid", step->grid, err) ||
        !read_dimensions(reader, json, "block", step->block, err) ||
        !read_optional(reader, json, "shared", &step->shared_bytes, err) ||
        (json_has(json, "args") && !json_get_array(json, "args", APP_MAX_ARGS, &args, err)))
        return false;
    if (!is_source_name(name))
        return error_set(err, ERR_INVALID, "\"%.70s\" is not the name of a kernel", name);
    step->kernel = intern(reader->app, reader->app->kernels, &reader->app->kernel_count, name);
    step->args = arena_new(&reader->app->arena, json_array_size(args), sizeof *step->args);
    json_array_foreach(args, i, item)
        if (!read_argument(reader, item, &step->args[step->arg_count++], err))
            return error_prefix(err, "args[%zu]", i);
    return true;
}

static bool read_fill(struct reader *reader, const json_t *json, struct step *step,
                      struct error *err)
{
    return read_writable(reader, json_object_get(json, "fill"), &step->to.buffer, err) &&
           read_optional(reader, json, "value", &step->value, err) &&
           read_optional(reader, json, "offset", &step->to.offset, err) &&
           read_optional(reader, json, "count", &step->count, err);
}

static bool read_copy(struct reader *reader, const json_t *json, struct step *step,
                      struct error *err)
{
    return read_buffer(reader, json_object_get(json, "copy"), &step->from.buffer, err) &&
           (read_writable(reader, json_object_get(json, "to"), &step->to.buffer, err) ||
            error_prefix(err, "\"to\"")) &&
           read_optional(reader, json, "offset", &step->from.offset, err) &&
           read_optional(reader, json, "to_offset", &step->to.offset, err) &&
           read_optional(reader, json, "count", &step->count, err) &&
           (holds_bytes(reader->app, step->from) || holds_bytes(reader->app, step->to) ||
            check_same_type(reader->app, step, err));
}

static bool read_swap(struct reader *reader, const json_t *json, struct step *step,
                      struct error *err)
{
    const json_t *pair = json_object_get(json, "swap");

    if (json_array_size(pair) != 2)
        return error_set(err, ERR_INVALID, "\"swap\" takes a list of two buffers");
    return read_writable(reader, json_array_get(pair, 0), &step->from.buffer, err) &&
           read_writable(reader, json_array_get(pair, 1), &step->to.buffer, err) &&
           check_same_type(reader->app, step, err);
}

static bool read_let(struct reader *reader, const json_t *json, struct step *step,
                     struct error *err)
{
    return read_required(reader, json, "value", &step->value, err) &&
           bind(reader, json, "let", NULL, err);
}

static bool read_scratch(struct reader *reader, const json_t *json, struct step *step,
                         struct error *err)
{
    json_t *list = NULL, *item;
    size_t i;
    int buffer;

    if (json_has(json, "scratch") && !json_get_array(json, "scratch", APP_MAX_BUFFERS, &list, err))
        return false;
    json_array_foreach(list, i, item) {
        if (!read_writable(reader, item, &buffer, err))
            return error_prefix(err, "\"scratch\"");
        step->scratch |= UINT64_C(1) << buffer;
    }
    return true;
}

static bool read_body(struct reader *reader, const json_t *json, struct step *step,
                      struct error *err)
{
    if (reader->depth == APP_MAX_LOOP_DEPTH)
        return error_set(err, ERR_INVALID, "loops nest more than %d deep", APP_MAX_LOOP_DEPTH);
    reader->depth++;
    const bool ok =
        read_scratch(reader, json, step, err) && read_steps(reader, json, "do", step->place, err);
    reader->depth--;
    return ok;
}

static bool read_repeat(struct reader *reader, const json_t *json, struct step *step,
                        struct error *err)
{
    static const char *const at_cap_names[] = {"fail", "continue", NULL};
    const int names_outside = reader->scope.name_count;
    int at_cap = 0;

    if (json_has(json, "at_cap") && !json_has(json, "until"))
        return error_set(err, ERR_INVALID, "\"at_cap\" needs an \"until\"");
    const bool ok =
        read_required(reader, json, "repeat", &step->count, err) &&
        bind(reader, json, "index", NULL, err) && read_body(reader, json, step, err) &&
        read_optional(reader, json, "until", &step->value, err) &&
        (!json_has(json, "at_cap") || json_get_choice(json, "at_cap", at_cap_names, &at_cap, err));
    step->continues_at_cap = at_cap == 1;
    reader->scope.name_count = names_outside;
    return ok;
}

static bool read_range(struct reader *reader, const json_t *json, struct step *step,
                       struct error *err)
{
    const json_t *range = json_object_get(json, "split");

    if (!json_is_array(range))
        return read_required(reader, json, "split", &step->count, err);
    if (json_array_size(range) != 2)
        return error_set(err, ERR_INVALID, "\"split\" takes a count, or [start, end]");
    return expr_parse(json_array_get(range, 0), &reader->scope, &step->start, err) &&
           expr_parse(json_array_get(range, 1), &reader->scope, &step->count, err);
}

static bool read_split(struct reader *reader, const json_t *json, struct step *step,
                       struct error *err)
{
    const int names_outside = reader->scope.name_count;
    const bool ok = read_range(reader, json, step, err) &&
                    read_optional(reader, json, "multiple", &step->multiple, err) &&
                    read_optional(reader, json, "max", &step->longest, err) &&
                    bind(reader, json, "first", "first", err) &&
                    bind(reader, json, "length", "length", err) &&
                    read_body(reader, json, step, err);

    reader->scope.name_count = names_outside;
    return ok;
}

static bool read_fail(struct reader *reader, const json_t *json, struct step *step,
                      struct error *err)
{
    const char *message;

    if (!json_get_string(json, "fail", &message, err))
        return false;
    step->message = arena_string(&reader->app->arena, message);
    return read_required(reader, json, "if", &step->value, err);
}

static bool read_symbol_value(struct reader *reader, const json_t *json, struct step *step,
                              struct error *err)
{
    static const char *const keys[] = {"symbol", "value", NULL};
    struct argument *value = step->args = arena_new(&reader->app->arena, 1, sizeof *step->args);

    step->arg_count = 1;
    if (!json_check_keys(json, keys, err))
        return false;
    if (!read_parts(reader, json_object_get(json, "value"), "", value, err))
        return error_prefix(err, "\"value\"");
    /* A checkpoint fits only a setup that gave the same bytes. */
    for (int i = 0; reader->in_setup && i < value->part_count; i++)
        if (value->parts[i].kind == ARGUMENT_BUFFER)
            return error_set(err, ERR_INVALID,
                             "only the plan, and not the setup, may point a variable at a buffer");
    return true;
}

static bool read_symbol(struct reader *reader, const json_t *json, struct step *step,
                        struct error *err)
{
    struct app *app = reader->app;
    const json_t *from = json_object_get(json, "from"), *to = json_object_get(json, "to");
    const char *name;

    if (!json_get_string(json, "symbol", &name, err))
        return false;
    if (!is_source_name(name))
        return error_set(err, ERR_INVALID, "\"%.70s\" is not the name of a variable", name);
    if (json_has(json, "value") + (from != NULL) + (to != NULL) != 1)
        return error_set(err, ERR_INVALID,
                         "it needs exactly one of \"value\", \"from\" and \"to\"");
    app->needs_format_2 = true;
    step->symbol = intern(app, app->symbols, &app->symbol_count, name);
    if (!from && !to)
        return read_symbol_value(reader, json, step, err);
    step->kind = from ? STEP_TO_SYMBOL : STEP_FROM_SYMBOL;
    return (from ? read_buffer(reader, from, &step->from.buffer, err)
                 : read_writable(reader, to, &step->to.buffer, err)) &&
           read_optional(reader, json, "offset", &step->from.offset, err) &&
           read_optional(reader, json, "to_offset", &step->to.offset, err) &&
           read_optional(reader, json, "count", &step->count, err);
}

static const struct step_form {
    bool (*read)(struct reader *reader, const json_t *json, struct step *step, struct error *err);
    const char *keys[8]; /* the first one names the step */
} forms[] = {
    [STEP_KERNEL] = {read_kernel, {"kernel", "grid", "block", "shared", "args"}},
    [STEP_FILL] = {read_fill, {"fill", "value", "offset", "count"}},
    [STEP_COPY] = {read_copy, {"copy", "to", "offset", "to_offset", "count"}},
    [STEP_SWAP] = {read_swap, {"swap"}},
    [STEP_LET] = {read_let, {"let", "value"}},
    [STEP_REPEAT] = {read_repeat, {"repeat", "index", "until", "at_cap", "scratch", "do"}},
    [STEP_SPLIT] = {read_split, {"split", "first", "length", "multiple", "max", "scratch", "do"}},
    [STEP_FAIL] = {read_fail, {"fail", "if"}},
    [STEP_SET_SYMBOL] = {read_symbol,
                         {"symbol", "value", "from", "to", "offset", "to_offset", "count"}},
};

static bool read_step(struct reader *reader, const json_t *json, struct step *step,
                      struct error *err)
{
    step->slot = reader->slot_count;
    reader->named_before = reader->named;
    for (size_t kind = 0; kind < COUNT_OF(forms); kind++) {
        if (json_has(json, forms[kind].keys[0])) {
            step->kind = kind;
            return json_check_keys(json, forms[kind].keys, err) &&
                   forms[kind].read(reader, json, step, err);
        }
    }
    error_record(err, ERR_INVALID, "%s is not a step; a step has one of the keys",
                 json_brief(json).text);
    for (size_t kind = 0; kind < COUNT_OF(forms); kind++)
        error_append(err, "%s %s", kind ? "," : "", forms[kind].keys[0]);
    return false;
}

/* `outer` is the place of the loop that holds these steps, or "". */
static bool read_steps(struct reader *reader, const json_t *owner, const char *key,
                       const char *outer, struct error *err)
{
    struct app *app = reader->app;
    json_t *list, *item;
    size_t i;

    if (!json_get_array(owner, key, APP_MAX_STEPS, &list, err))
        return false;
    if (json_array_size(list) == 0)
        return error_set(err, ERR_INVALID, "\"%s\" has no steps", key);
    json_array_foreach(list, i, item) {
        if (app->step_count == APP_MAX_STEPS)
            return error_set(err, ERR_INVALID, "an app has at most %d steps", APP_MAX_STEPS);
        struct step *step = &app->steps[app->step_count++];
        step->place = arena_string(
            &app->arena, word_printf("%s%s%s[%zu]", outer, outer[0] ? "." : "", key, i).text);
        if (!read_step(reader, item, step, err)) {
            reader->failed_at = reader->failed_at ? reader->failed_at : step->place;
            return false;
        }
        step->end = app->step_count;
    }
    return true;
}

static bool read_part(struct reader *reader, const json_t *json, const struct expr_scope *declared,
                      bool is_setup, struct error *err)
{
    reader->in_setup = is_setup;
    reader->scope = (struct expr_scope){reader->names, 0, true, declared->arena};
    for (int i = 0; i < declared->name_count; i++) {
        const struct expr_name *name = &declared->names[i];

        if (!is_setup || (name->element && reader->app->buffers[name->index].role == ROLE_TABLE))
            reader->names[reader->scope.name_count++] = *name;
    }
    if (read_steps(reader, json, is_setup ? "setup" : "plan", "", err))
        return true;
    return reader->failed_at && error_prefix(err, "%s", reader->failed_at);
}

bool plan_read(const json_t *json, const struct expr_scope *declared, struct app *app,
               struct error *err)
{
    struct reader reader = {.app = app, .slot_count = app->param_count};

    for (int i = 0; i < app->buffer_count; i++)
        if (app->buffers[i].max_count)
            app->buffers[i].count_slot = reader.slot_count++;
    app->steps = arena_new(&app->arena, APP_MAX_STEPS, sizeof *app->steps);
    if (json_has(json, "setup") && !read_part(&reader, json, declared, true, err))
        return false;
    app->setup_count = app->step_count;
    for (int i = 0; i < app->buffer_count; i++)
        if (app->buffers[i].role == ROLE_TABLE && !app->buffers[i].file &&
            !(reader.filled_tables >> i & 1))
            return error_set(err, ERR_INVALID,
                             "buffers.%s: a table needs a \"file\", or a \"setup\" that fills it",
                             app->buffers[i].name);
    return read_part(&reader, json, declared, false, err);
}
