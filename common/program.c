#include "common/program.h"

#include <string.h>

#define RESULT_BUFFER "result_of_program"
#define USUAL_STREAM_BYTES (16 * MIB)
#define USUAL_FILE_BYTES (256 * MIB)
#define USUAL_SCRATCH_MEGABYTES 1024
#define USUAL_SECONDS 86400
#define MOST_MEGABYTES (UNIT_MAX_MEMORY_BYTES / MIB)

const char *const program_device_names[] = {"gpu", "cpu", "any", NULL};

bool program_is_path(const char *path, size_t room_bytes)
{
    bool ok = strlen(path) < room_bytes;

    for (const char *part = path; ok; part++) {
        const size_t size = strcspn(part, "/");

        ok = size > 2 || strspn(part, ".") < size;
        for (; *part && *part != '/'; part++)
            ok &= (unsigned char)*part >= ' ';
        if (!*part)
            break;
    }
    return ok;
}

bool program_check_path(const char *path, struct error *err)
{
    return program_is_path(path, PROGRAM_PATH_BYTES) ||
           error_set(err, ERR_INVALID,
                     "\"%.70s\" must be a relative path of up to %d bytes, with no . or .. "
                     "in it",
                     path, PROGRAM_PATH_BYTES - 1);
}

static bool add_buffer(json_t *buffers, const char *name, json_t *buffer, struct error *err)
{
    const bool is_new = !json_has(buffers, name);

    json_object_set_new(buffers, name, buffer);
    return is_new || error_set(err, ERR_INVALID, "the name %.60s is taken", name);
}

/* `json` may be NULL. */
static bool add_output(json_t *buffers, const char *name, const json_t *json, int64_t usual_bytes,
                       struct error *err)
{
    static const char *const keys[] = {"file", "max_count", "type",        "fields", "rtol",
                                       "atol", "compare",   "description", NULL};

    if (json && !json_check_keys(json, keys, err))
        return false;
    json_t *buffer = json ? json_copy((json_t *)json) : json_object();
    json_t *most = json_object_get(json, "max_count");
    const bool is_typed = json_has(buffer, "type") || json_has(buffer, "fields");

    json_object_del(buffer, "file");
    json_object_del(buffer, "max_count");
    json_object_update_missing_new(
        buffer, json_pack("{ss ss* so sb}", "role", "output", "type", is_typed ? NULL : "u8",
                          "count", most ? json_incref(most) : json_integer(usual_bytes), "compare",
                          !text_equal(name, "stderr")));
    return add_buffer(buffers, name, buffer, err) &&
           (most || !is_typed ||
            error_set(err, ERR_INVALID, "with a type, it needs a \"max_count\" of elements"));
}

static bool add_stream(json_t *buffers, const char *name, const json_t *json, struct error *err)
{
    const json_t *stream = json_object_get(json, name);

    if (json_has(stream, "file"))
        return error_set(err, ERR_INVALID, "%s takes no \"file\"", name);
    return add_output(buffers, name, stream, USUAL_STREAM_BYTES, err) ||
           error_prefix(err, "%s", name);
}

static bool add_input(json_t *buffers, const char *name, const json_t *json, struct error *err)
{
    static const char *const keys[] = {"file", "description", NULL};

    return json_check_keys(json, keys, err) &&
           add_buffer(buffers, name, json_pack("{ss ss}", "role", "input", "type", "u8"), err);
}

static bool add_files(json_t *buffers, const json_t *json, struct error *err)
{
    json_t *inputs = NULL, *outputs = NULL, *file;
    const char *name;

    if ((json_has(json, "inputs") &&
         !json_get_object(json, "inputs", PROGRAM_MAX_INPUTS, &inputs, err)) ||
        (json_has(json, "outputs") &&
         !json_get_object(json, "outputs", PROGRAM_MAX_OUTPUTS, &outputs, err)))
        return false;
    json_object_foreach(outputs, name, file)
        if (!add_output(buffers, name, file, USUAL_FILE_BYTES, err))
            return error_prefix(err, "outputs.%.60s", name);
    json_object_foreach(inputs, name, file)
        if (!add_input(buffers, name, file, err))
            return error_prefix(err, "inputs.%.60s", name);
    return true;
}

static bool read_as_app(const json_t *json, struct app *app, struct error *err)
{
    const bool has_files = json_object_size(json_object_get(json, "outputs")) > 0;
    json_t *plain = json_copy((json_t *)json);
    json_t *buffers = json_pack("{s{ss s{ss ss*}}}", RESULT_BUFFER, "role", "result", "fields",
                                "exit_status", "i32", "missing_outputs", has_files ? "u32" : NULL);

    json_object_set_new(plain, "buffers", buffers);
    const bool ok = add_stream(buffers, "stdout", json, err) &&
                    add_stream(buffers, "stderr", json, err) && add_files(buffers, json, err) &&
                    app_read_declarations(plain, app, err);

    json_decref(plain);
    for (int i = PLACE_STDOUT; ok && i < app->output_count; i++)
        app->buffers[app->outputs[i]].is_bounded = true;
    return ok;
}

bool program_path_holds(const char *folder, const char *path)
{
    return text_starts_with(path, folder) && path[strlen(folder)] == '/';
}

/* An output may have an input's path, for a program that changes a file in place. */
static bool check_path_is_free(const struct app *app, const struct program_spec *spec, int index,
                               struct error *err)
{
    const char *path = spec->paths[index];

    for (int i = 0; i < index; i++)
        if (spec->paths[i] &&
            (program_path_holds(path, spec->paths[i]) || program_path_holds(spec->paths[i], path) ||
             (text_equal(path, spec->paths[i]) &&
              app->buffers[i].role == app->buffers[index].role)))
            return error_set(err, ERR_INVALID, "the files %s and %s cannot both be there", path,
                             spec->paths[i]);
    return true;
}

static bool read_paths(const json_t *json, struct app *app, struct program_spec *spec,
                       struct error *err)
{
    for (int i = PLACE_FIRST_FILE; i < app->buffer_count; i++) {
        const char *path = app->buffers[i].name,
                   *key = app->buffers[i].role == ROLE_INPUT ? "inputs" : "outputs";
        const json_t *file = json_object_get(json_object_get(json, key), path);

        if ((json_has(file, "file") && !json_get_string(file, "file", &path, err)) ||
            !program_check_path(path, err))
            return error_prefix(err, "%s.%s", key, app->buffers[i].name);
        spec->paths[i] = arena_string(&app->arena, path);
        if (!check_path_is_free(app, spec, i, err))
            return false;
    }
    return true;
}

static bool add_placeholder(struct text *text, const char *name, const struct app *app,
                            const struct program_spec *spec, const struct unit *unit,
                            struct error *err)
{
    const int param = app_find_param(app, name), buffer = app_find_buffer(app, name);

    if (buffer >= 0 && spec->paths[buffer])
        text_add_string(text, spec->paths[buffer]);
    else if (param < 0)
        return error_set(err, ERR_INVALID,
                         "{%s} names no parameter, input or output; a brace itself is {{ or }}",
                         name);
    else if (unit)
        text_add_string(text, value_format(unit->params[param], app->params[param].type).text);
    return true;
}

bool program_add_arg(struct text *text, const char *template, const struct app *app,
                     const struct program_spec *spec, const struct unit *unit, struct error *err)
{
    for (const char *at = template; *at; at++) {
        const bool is_brace = *at == '{' || *at == '}';

        if (!is_brace || at[1] == *at) {
            text_add(text, at, 1);
            at += is_brace;
            continue;
        }
        const char *end = *at == '{' ? strchr(at, '}') : NULL;
        if (!end)
            return error_set(err, ERR_INVALID, "a brace is unmatched; a brace itself is {{ or }}");
        if (!add_placeholder(text, word_printf("%.*s", (int)(end - at - 1), at + 1).text, app, spec,
                             unit, err))
            return false;
        at = end;
    }
    return true;
}

static bool read_args(const json_t *json, struct app *app, struct program_spec *spec,
                      struct error *err)
{
    struct text filled = {0};
    json_t *args = NULL;
    bool ok = !json_has(json, "args") || json_get_array(json, "args", PROGRAM_MAX_ARGS, &args, err);

    spec->args = arena_new(&app->arena, json_array_size(args), sizeof *spec->args);
    for (size_t i = 0; ok && i < json_array_size(args); i++) {
        const char *arg = json_string_value(json_array_get(args, i));

        ok = ((arg || error_set(err, ERR_INVALID, "it must be a string")) &&
              program_add_arg(&filled, arg, app, spec, NULL, err)) ||
             error_prefix(err, "args[%zu]", i);
        spec->args[spec->arg_count++] = arena_string(&app->arena, ok ? arg : "");
    }
    ok = ok && ((int64_t)filled.size <= PROGRAM_MAX_ARG_BYTES ||
                error_set(err, ERR_INVALID, "the arguments are longer than the limit of %s",
                          word_bytes(PROGRAM_MAX_ARG_BYTES).text));
    text_free(&filled);
    return ok;
}

static bool read_gpu_bytes(const json_t *json, struct app *app, struct error *err)
{
    struct expr_name names[APP_MAX_PARAMS + APP_MAX_BUFFERS];
    const struct expr_scope scope = app_scope(app, names);
    json_t *none = json_integer(0);
    const bool ok =
        expr_parse(json_has(json, "gpu_bytes") ? json_object_get(json, "gpu_bytes") : none, &scope,
                   &app->memory, err);

    json_decref(none);
    return ok || error_prefix(err, "\"gpu_bytes\"");
}

static bool read_number(const json_t *json, const char *key, int64_t most, int64_t usual,
                        int64_t scale, int64_t *number, struct error *err)
{
    const bool ok = !json_has(json, key) || json_get_integer(json, key, 1, most, &usual, err);

    *number = usual * scale;
    return ok;
}

static bool read_switch(const json_t *json, const char *key, bool *is_on, struct error *err)
{
    return !json_has(json, key) || json_get_bool(json, key, is_on, err);
}

static bool read_limits(const json_t *json, struct program_spec *spec, struct error *err)
{
    return read_number(json, "memory_megabytes", MOST_MEGABYTES, 0, MIB, &spec->memory_bytes,
                       err) &&
           read_number(json, "scratch_megabytes", MOST_MEGABYTES, USUAL_SCRATCH_MEGABYTES, MIB,
                       &spec->scratch_bytes, err) &&
           read_number(json, "max_seconds", PROGRAM_MOST_SECONDS, USUAL_SECONDS, 1000,
                       &spec->most_ms, err) &&
           read_switch(json, "exclusive", &spec->is_exclusive, err) &&
           read_switch(json, "terminal", &spec->has_terminal, err) &&
           read_switch(json, "must_succeed", &spec->fails_unless_zero, err);
}

bool program_read_app(const json_t *json, struct app *app, struct program_spec **spec,
                      struct error *err)
{
    static const char *const keys[] = {"format",
                                       "name",
                                       "description",
                                       "params",
                                       "require",
                                       "args",
                                       "inputs",
                                       "outputs",
                                       "stdout",
                                       "stderr",
                                       "gpu_bytes",
                                       "memory_megabytes",
                                       "scratch_megabytes",
                                       "max_seconds",
                                       "exclusive",
                                       "must_succeed",
                                       "terminal",
                                       NULL};

    *app = (struct app){0};
    if (!json_check_format(json, APP_FORMAT, err) || !json_check_keys(json, keys, err) ||
        !read_as_app(json, app, err))
        return false;
    *spec = arena_new(&app->arena, 1, sizeof **spec);
    return read_paths(json, app, *spec, err) && read_args(json, app, *spec, err) &&
           read_gpu_bytes(json, app, err) && read_limits(json, *spec, err);
}

static bool find_file(const struct manifest *manifest, const json_t *name,
                      const struct bundle_file **file, struct error *err)
{
    *file = json_is_string(name) ? manifest_find_file(manifest, json_string_value(name)) : NULL;
    return *file || error_set(err, ERR_INVALID, "%s must name one of the bundle's files",
                              name ? json_brief(name).text : "\"file\"");
}

static bool read_libraries(const json_t *json, struct manifest *manifest, struct program_spec *spec,
                           struct error *err)
{
    json_t *libraries, *file;
    const char *name;

    if (!json_get_object(json, "libraries", PROGRAM_MAX_LIBRARIES, &libraries, err))
        return false;
    json_object_foreach(libraries, name, file) {
        struct program_library *library = &spec->libraries[spec->library_count++];

        library->name = arena_string(&manifest->app.arena, name);
        if (strchr(name, '/'))
            return error_set(err, ERR_INVALID, "a library cannot be called \"%.70s\"", name);
        if (!program_check_path(name, err) || !find_file(manifest, file, &library->file, err))
            return error_prefix(err, "libraries");
    }
    return true;
}

bool program_read_code(const json_t *json, struct manifest *manifest, struct program_spec *spec,
                       struct error *err)
{
    static const char *const keys[] = {"file",     "libraries",  "machine", "device",
                                       "min_arch", "min_driver", NULL};
    const char *machine;
    int device;

    if (!json_check_keys(json, keys, err) ||
        !find_file(manifest, json_object_get(json, "file"), &spec->executable, err) ||
        !read_libraries(json, manifest, spec, err) ||
        !json_get_string(json, "machine", &machine, err) ||
        !json_get_choice(json, "device", program_device_names, &device, err) ||
        !json_get_int(json, "min_arch", 0, 9999, &spec->least_arch, err) ||
        !json_get_int(json, "min_driver", 0, 999999, &spec->least_driver, err))
        return false;
    spec->device = device;
    manifest->machine = spec->machine = arena_string(&manifest->app.arena, machine);
    /* So that these and the inputs always fit one list. */
    return manifest->file_count <= 1 + spec->library_count ||
           error_set(err, ERR_INVALID, "\"files\" has some that the program does not use");
}

bool program_runs_on(const struct program_spec *spec, const struct device *device)
{
    /* A GPU's host may not have said what its processor is. */
    if (device->machine[0] && !text_equal(device->machine, spec->machine))
        return false;
    if (device->kind == DEVICE_CPU)
        return spec->device != PROGRAM_ON_GPU;
    return device->kind == DEVICE_CUDA && spec->device != PROGRAM_ON_CPU &&
           device->arch >= spec->least_arch && device->driver >= spec->least_driver;
}

void program_describe_devices(const struct program_spec *spec, struct text *text)
{
    if (spec->device != PROGRAM_ON_CPU)
        text_add_string(text, "a GPU");
    if (spec->device != PROGRAM_ON_CPU && spec->least_arch)
        text_printf(text, " of compute capability %d.%d or newer", spec->least_arch / 10,
                    spec->least_arch % 10);
    if (spec->device != PROGRAM_ON_CPU && spec->least_driver)
        text_printf(text, " with a driver for CUDA %s or newer",
                    device_driver_name(spec->least_driver).text);
    if (spec->device != PROGRAM_ON_GPU)
        text_add_string(text, spec->device == PROGRAM_ON_ANY ? " or a CPU" : "a CPU");
    text_printf(text, " (%s) whose owner allows programs", spec->machine);
}
