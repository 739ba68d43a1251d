/* The steps that name something in the app's code: a kernel with its arguments, or a variable. */
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "common/plan_reader.h"

#define NAME_MAX_CHARACTERS 200

static bool read_dimensions(struct plan_reader *reader, const json_t *json, const char *key,
                            const struct expr *dimensions[3], struct error *err)
{
    json_t *list = json_object_get(json, key), *item;
    size_t i;

    if (!json_is_array(list))
        return plan_read_required(reader, json, key, &dimensions[0], err);
    if (json_array_size(list) < 1 || json_array_size(list) > 3)
        return error_set(err, ERR_INVALID, "\"%s\" takes one, two or three dimensions", key);
    json_array_foreach(list, i, item)
        if (!expr_parse(item, &reader->scope, &dimensions[i], err))
            return error_prefix(err, "\"%s\"", key);
    return true;
}

/* Anything but a struct. */
static bool read_simple(struct plan_reader *reader, const json_t *json, struct argument *argument,
                        struct error *err)
{
    static const char *const keys[] = {"buffer", "offset", "struct", NULL};

    if (json_is_object(json))
        return json_check_keys(json, keys, err) &&
               plan_read_buffer(reader, json_object_get(json, "buffer"), &argument->span.buffer,
                                err) &&
               plan_read_optional(reader, json, "offset", &argument->span.offset, err);
    if (plan_find_buffer(reader, json))
        return plan_read_buffer(reader, json, &argument->span.buffer, err);
    argument->kind = json_is_null(json) ? ARGUMENT_NULL : ARGUMENT_NUMBER;
    reader->app->needs_format_2 |= json_is_null(json);
    return json_is_null(json) || expr_parse(json, &reader->scope, &argument->scalar, err);
}

static bool read_parts(struct plan_reader *reader, const json_t *json, const char *path,
                       struct argument *whole, struct error *err);

static bool read_inner(struct plan_reader *reader, const json_t *json, const char *outer,
                       struct word ending, struct argument *whole, struct error *err)
{
    char path[NAME_MAX_CHARACTERS + 1];

    if (snprintf(path, sizeof path, "%s%s", outer, ending.text) >= (int)sizeof path)
        return error_set(err, ERR_INVALID, "a member's whole name has at most %d characters",
                         NAME_MAX_CHARACTERS);
    return read_parts(reader, json, path, whole, err);
}

static bool read_members(struct plan_reader *reader, const json_t *json, const char *path,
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

static bool read_parts(struct plan_reader *reader, const json_t *json, const char *path,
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

static bool read_argument(struct plan_reader *reader, const json_t *json, struct argument *argument,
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

bool plan_read_kernel(struct plan_reader *reader, const json_t *json, struct step *step,
                      struct error *err)
{
    json_t *args = NULL, *item;
    const char *name;
    size_t i;

    if (!json_get_string(json, "kernel", &name, err) ||
        !read_dimensions(reader, json, "grid", step->grid, err) ||
        !read_dimensions(reader, json, "block", step->block, err) ||
        !plan_read_optional(reader, json, "shared", &step->shared_bytes, err) ||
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

static bool read_symbol_value(struct plan_reader *reader, const json_t *json, struct step *step,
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

bool plan_read_symbol(struct plan_reader *reader, const json_t *json, struct step *step,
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
    return (from ? plan_read_buffer(reader, from, &step->from.buffer, err)
                 : plan_read_writable(reader, to, &step->to.buffer, err)) &&
           plan_read_optional(reader, json, "offset", &step->from.offset, err) &&
           plan_read_optional(reader, json, "to_offset", &step->to.offset, err) &&
           plan_read_optional(reader, json, "count", &step->count, err);
}
