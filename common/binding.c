#include "common/binding.h"

/* What takes an argument. */
struct taker {
    struct manifest *manifest;
    const struct step *step;
    const char *name;
};

static bool read_type(const json_t *json, struct kernel_param *param, struct error *err)
{
    const char *name = json_is_string(json) ? json_string_value(json) : "";
    const int type = names_find(scalar_names, name);
    const bool is_const = text_equal(name, CONST_POINTER_PARAM);

    *param = (struct kernel_param){type < 0, is_const, .type = type < 0 ? SCALAR_U64 : type};
    return type >= 0 || is_const || text_equal(name, POINTER_PARAM) ||
           error_set(err, ERR_INVALID, "unknown parameter type %s",
                     json ? json_brief(json).text : "");
}

static bool read_struct_size(const json_t *json, struct kernel_param *param, int64_t *room_bytes,
                             struct error *err)
{
    static const char *const keys[] = {"size", "members", NULL};
    int64_t size_bytes;

    if (!json_check_keys(json, keys, err) ||
        !json_get_integer(json, "size", 1, CODE_MAX_BYTES, &size_bytes, err))
        return false;
    param->struct_bytes = (size_t)size_bytes;
    *room_bytes -= size_bytes;
    return *room_bytes >= 0 ||
           error_set(err, ERR_INVALID, "the structs that it takes by value are larger than %s",
                     word_bytes(KERNEL_MAX_STRUCT_BYTES).text);
}

static bool read_code_name(const json_t *json, struct manifest *manifest, const char **name,
                           struct error *err)
{
    const char *symbol = "";

    if (!json)
        return error_set(err, ERR_INVALID, "the plan names it, but it is not listed");
    const bool ok = !manifest->fatbin || json_get_string(json, "symbol", &symbol, err);
    *name = arena_string(&manifest->app.arena, ok ? symbol : "");
    return ok;
}

static bool read_kernel(const json_t *json, struct manifest *manifest, struct kernel *kernel,
                        struct error *err)
{
    static const char *const keys[] = {"symbol", "params", NULL};
    int64_t room_bytes = KERNEL_MAX_STRUCT_BYTES;
    json_t *params, *item;
    size_t i;

    if (!read_code_name(json, manifest, &kernel->symbol, err) ||
        !json_check_keys(json, keys, err) ||
        !json_get_array(json, "params", APP_MAX_ARGS, &params, err))
        return false;
    kernel->params =
        arena_new(&manifest->app.arena, json_array_size(params), sizeof *kernel->params);
    json_array_foreach(params, i, item) {
        struct kernel_param *param = &kernel->params[kernel->param_count++];

        if (json_is_object(item) ? !read_struct_size(item, param, &room_bytes, err)
                                 : !read_type(item, param, err))
            return false;
    }
    return true;
}

static bool read_symbol(const json_t *json, struct manifest *manifest, struct symbol *symbol,
                        struct error *err)
{
    static const char *const keys[] = {"symbol", "size", "members", NULL};
    int64_t size_bytes = 0;
    const bool ok = read_code_name(json, manifest, &symbol->name, err) &&
                    json_check_keys(json, keys, err) &&
                    json_get_integer(json, "size", 1, FILE_MAX_BYTES, &size_bytes, err);

    symbol->size_bytes = (size_t)size_bytes;
    return ok;
}

static bool note_pointer(const struct taker *taker, const char *where, int index, struct error *err)
{
    struct manifest *manifest = taker->manifest;
    const struct buffer *buffer = &manifest->app.buffers[index];

    if (taker->step - manifest->app.steps < manifest->app.setup_count)
        return true;
    manifest->writable |= UINT64_C(1) << index;
    /* A GPU cannot be told to protect it, and every later unit would see the change. */
    return buffer->role != ROLE_TABLE ||
           error_set(err, ERR_INVALID,
                     "%s: %s is a table, so %s must take it as a pointer to const", where,
                     buffer->name, taker->name);
}

static bool bind_one(const struct taker *taker, const char *where, const struct kernel_param *param,
                     struct argument *argument, struct error *err)
{
    static const char *const kind_names[] = {"a buffer", "a number", "null", "a struct"};
    const enum argument_kind wanted = param->struct_bytes ? ARGUMENT_PARTS
                                      : param->is_pointer ? ARGUMENT_BUFFER
                                                          : ARGUMENT_NUMBER;

    if ((argument->kind == ARGUMENT_NULL ? ARGUMENT_BUFFER : argument->kind) != wanted)
        return error_set(err, ERR_INVALID, "%s is %s, but %s takes a %s there", where,
                         kind_names[argument->kind], taker->name,
                         param->struct_bytes ? "{\"struct\": {MEMBER: VALUE}}"
                         : param->is_pointer ? "pointer"
                                             : scalar_names[param->type]);
    argument->type = param->type;
    argument->size_bytes = param->struct_bytes ? param->struct_bytes : scalar_size(param->type);
    return argument->kind != ARGUMENT_BUFFER || param->is_const ||
           note_pointer(taker, where, argument->span.buffer, err);
}

/* `json` has "members": {PATH: [OFFSET, TYPE]}. */
static bool bind_parts(const struct taker *taker, const char *where, const json_t *json,
                       struct argument *whole, struct error *err)
{
    for (int i = 0; i < whole->part_count; i++) {
        struct argument *part = &whole->parts[i];
        const json_t *member = json_object_get(json_object_get(json, "members"), part->path);
        const json_t *offset = json_array_get(member, 0);
        const struct word place = word_printf("%s%.70s", where, part->path);
        struct kernel_param param;

        if (!read_type(json_array_get(member, 1), &param, err))
            return error_prefix(err, "%s", place.text);
        if (!bind_one(taker, place.text, &param, part, err))
            return false;
        part->offset = (size_t)json_integer_value(offset);
        if (!json_is_integer(offset) || part->offset > whole->size_bytes ||
            part->size_bytes > whole->size_bytes - part->offset)
            return error_set(err, ERR_INVALID, "%s lies outside of its struct", place.text);
    }
    return true;
}

static bool bind_launch(struct manifest *manifest, const json_t *kernels, struct step *step,
                        struct error *err)
{
    const struct taker taker = {manifest, step, manifest->app.kernels[step->kernel]};
    const struct kernel *kernel = &manifest->kernels[step->kernel];
    const json_t *params = json_object_get(json_object_get(kernels, taker.name), "params");

    if (step->arg_count != kernel->param_count)
        return error_set(err, ERR_INVALID, "%s takes %s, but \"args\" has %d", taker.name,
                         word_count(kernel->param_count, "argument").text, step->arg_count);
    for (int i = 0; i < step->arg_count; i++) {
        const struct word where = word_printf("args[%d]", i);

        if (!bind_one(&taker, where.text, &kernel->params[i], &step->args[i], err) ||
            !bind_parts(&taker, where.text, json_array_get(params, (size_t)i), &step->args[i], err))
            return false;
    }
    return true;
}

static bool bind_value(struct manifest *manifest, const json_t *symbols, struct step *step,
                       struct error *err)
{
    const struct taker taker = {manifest, step, manifest->app.symbols[step->symbol]};

    step->args->size_bytes = manifest->symbols[step->symbol].size_bytes;
    if (step->args->size_bytes > SYMBOL_MAX_VALUE_BYTES)
        return error_set(err, ERR_INVALID, "%s is larger than %s, so set it \"from\" a buffer",
                         taker.name, word_bytes(SYMBOL_MAX_VALUE_BYTES).text);
    return bind_parts(&taker, "value", json_object_get(symbols, taker.name), step->args, err);
}

bool binding_read(const json_t *json, struct manifest *manifest, struct error *err)
{
    struct app *app = &manifest->app;
    json_t *kernels, *symbols = NULL;

    app->needs_format_2 |= json_has(json, "symbols");
    if (!json_get_object(json, "kernels", (size_t)app->kernel_count, &kernels, err) ||
        (json_has(json, "symbols") &&
         !json_get_object(json, "symbols", (size_t)app->symbol_count, &symbols, err)))
        return false;
    manifest->kernels = arena_new(&app->arena, (size_t)app->kernel_count, sizeof(struct kernel));
    manifest->symbols = arena_new(&app->arena, (size_t)app->symbol_count, sizeof(struct symbol));
    for (int i = 0; i < app->kernel_count; i++)
        if (!read_kernel(json_object_get(kernels, app->kernels[i]), manifest, &manifest->kernels[i],
                         err))
            return error_prefix(err, "kernel %s", app->kernels[i]);
    for (int i = 0; i < app->symbol_count; i++)
        if (!read_symbol(json_object_get(symbols, app->symbols[i]), manifest, &manifest->symbols[i],
                         err))
            return error_prefix(err, "symbol %s", app->symbols[i]);
    for (struct step *step = app->steps; step < app->steps + app->step_count; step++)
        if ((step->kind == STEP_KERNEL && !bind_launch(manifest, kernels, step, err)) ||
            (step->kind == STEP_SET_SYMBOL && !bind_value(manifest, symbols, step, err)))
            return error_prefix(err, "%s", step->place);
    return true;
}
