#include "common/manifest.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/binding.h"
#include "common/program.h"

static bool read_files(const json_t *json, struct manifest *manifest, struct error *err)
{
    static const char *const keys[] = {"size", "sha256", NULL};
    json_t *files, *entry;
    const char *name;

    if (!json_get_object(json, "files", MANIFEST_MAX_FILES, &files, err))
        return false;
    json_object_foreach(files, name, entry) {
        struct bundle_file *file = &manifest->files[manifest->file_count++];

        file->name = arena_string(&manifest->app.arena, name);
        if (!text_is_name(name) || text_starts_with(name, MANIFEST_FILE))
            return error_set(err, ERR_INVALID, "a bundle cannot hold a file called \"%.70s\"",
                             name);
        if (!json_check_keys(entry, keys, err) || !json_to_file_ref(entry, &file->ref, err))
            return error_prefix(err, "files.%s", name);
    }
    return true;
}

static bool read_code_file(const json_t *json, const struct manifest *manifest,
                           const struct bundle_file **file, struct error *err)
{
    *file = manifest_find_file(manifest, json_string_at(json, "file"));
    if (!*file)
        return error_set(err, ERR_INVALID, "\"file\" must name one of the bundle's files");
    return (*file)->ref.size_bytes <= CODE_MAX_BYTES ||
           error_set(err, ERR_INVALID, "the code is larger than the limit of %s",
                     word_bytes(CODE_MAX_BYTES).text);
}

static bool read_cuda(const json_t *json, struct manifest *manifest, struct error *err)
{
    static const char *const keys[] = {"file", "min_arch", "min_driver", "variables", NULL};
    json_t *variables, *name;
    size_t i;

    if (!json_check_keys(json, keys, err) ||
        !read_code_file(json, manifest, &manifest->fatbin, err) ||
        !json_get_int(json, "min_arch", 1, 9999, &manifest->least_arch, err) ||
        !json_get_int(json, "min_driver", 1, 999999, &manifest->least_driver, err) ||
        !json_get_array(json, "variables", MANIFEST_MAX_VARIABLES, &variables, err))
        return false;
    manifest->variables =
        arena_new(&manifest->app.arena, json_array_size(variables), sizeof(char *));
    json_array_foreach(variables, i, name) {
        if (!json_is_string(name))
            return error_set(err, ERR_INVALID, "\"variables\" must hold strings");
        manifest->variables[manifest->variable_count++] =
            arena_string(&manifest->app.arena, json_string_value(name));
    }
    return true;
}

static bool read_cpu(const json_t *json, struct manifest *manifest, struct error *err)
{
    static const char *const keys[] = {"file", "machine", NULL};
    const char *machine;

    if (!json_check_keys(json, keys, err) ||
        !read_code_file(json, manifest, &manifest->cpu_variant, err) ||
        !json_get_string(json, "machine", &machine, err))
        return false;
    manifest->machine = arena_string(&manifest->app.arena, machine);
    return true;
}

static bool check_tables(const struct manifest *manifest, struct error *err)
{
    const struct app *app = &manifest->app;
    struct unit tables;

    if (!unit_for_setup(app, &tables, err))
        return false;
    for (int i = 0; i < app->buffer_count; i++) {
        const struct buffer *buffer = &app->buffers[i];
        const struct bundle_file *file =
            buffer->file ? manifest_find_file(manifest, buffer->file) : NULL;

        if (buffer->file && (!file || file->ref.size_bytes != unit_buffer_bytes(app, &tables, i)))
            return error_set(err, ERR_INVALID, "buffers.%s: %s must have %" PRId64 " bytes",
                             buffer->name, buffer->file, unit_buffer_bytes(app, &tables, i));
    }
    return true;
}

static bool read_kernels_bundle(const json_t *json, struct manifest *manifest, struct error *err)
{
    static const char *const keys[] = {"type",    "format", "kind", "app",   "kernels",
                                       "symbols", "cuda",   "cpu",  "files", NULL};
    const json_t *cuda = json_object_get(json, "cuda"), *cpu = json_object_get(json, "cpu");
    json_t *app;

    return json_check_keys(json, keys, err) && json_get_object(json, "app", SIZE_MAX, &app, err) &&
           (app_read(app, &manifest->app, err) || error_prefix(err, "app")) &&
           read_files(json, manifest, err) &&
           (cuda || cpu || error_set(err, ERR_INVALID, "it has neither \"cuda\" nor \"cpu\"")) &&
           (!cuda || read_cuda(cuda, manifest, err) || error_prefix(err, "cuda")) &&
           (!cpu || read_cpu(cpu, manifest, err) || error_prefix(err, "cpu")) &&
           binding_read(json, manifest, err) && check_tables(manifest, err);
}

static bool read_program_bundle(const json_t *json, struct manifest *manifest, struct error *err)
{
    static const char *const keys[] = {"type", "format", "kind", "app", "program", "files", NULL};
    struct program_spec *spec = NULL;
    json_t *app, *code;
    const bool ok =
        json_check_keys(json, keys, err) && json_get_object(json, "app", SIZE_MAX, &app, err) &&
        json_get_object(json, "program", SIZE_MAX, &code, err) &&
        (program_read_app(app, &manifest->app, &spec, err) || error_prefix(err, "app")) &&
        read_files(json, manifest, err) &&
        (program_read_code(code, manifest, spec, err) || error_prefix(err, "program"));

    manifest->program = spec;
    return ok;
}

static bool read_manifest(const json_t *json, struct manifest *manifest, struct error *err)
{
    static const char *const types[] = {MANIFEST_TYPE, NULL};
    static const char *const kinds[] = {
        [BUNDLE_KERNELS] = "kernels", [BUNDLE_PROGRAM] = "program", NULL};
    int type, kind;

    if (!json_get_choice(json, "type", types, &type, err) ||
        !json_check_format(json, MANIFEST_NEWEST_FORMAT, err) ||
        !json_get_choice(json, "kind", kinds, &kind, err))
        return false;
    manifest->format = (int)json_integer_at(json, "format");
    manifest->kind = kind;
    if (!(kind == BUNDLE_PROGRAM ? read_program_bundle : read_kernels_bundle)(json, manifest, err))
        return false;
    /* The server goes by the format to know which agents can run a bundle. */
    return manifest->format > MANIFEST_FORMAT ||
           (manifest->kind == BUNDLE_KERNELS && !manifest->app.needs_format_2) ||
           error_set(err, ERR_INVALID, "\"format\" is 1, but it uses what only format 2 has");
}

bool manifest_parse(const struct text *text, struct manifest **manifest, struct error *err)
{
    struct manifest *parsed = memory_new(1, sizeof *parsed);
    json_t *json;
    const bool ok =
        json_parse(text->bytes, text->size, &json, err) && read_manifest(json, parsed, err);

    json_decref(json);
    *manifest = ok ? parsed : NULL;
    if (!ok) {
        manifest_free(parsed);
        return false;
    }
    parsed->id = hash_bytes(text->bytes, text->size);
    parsed->size_bytes = (int64_t)text->size;
    return true;
}

void manifest_free(struct manifest *manifest)
{
    if (manifest)
        app_free(&manifest->app);
    free(manifest);
}

const struct bundle_file *manifest_find_file(const struct manifest *manifest, const char *name)
{
    for (int i = 0; i < manifest->file_count; i++)
        if (text_equal(manifest->files[i].name, name))
            return &manifest->files[i];
    return NULL;
}

bool manifest_has_code_for(const struct manifest *manifest, const struct device *device)
{
    if (manifest->program)
        return program_runs_on(manifest->program, device);
    if (device->kind == DEVICE_CPU)
        return manifest->cpu_variant && text_equal(manifest->machine, device->machine);
    return device->kind == DEVICE_CUDA && manifest->fatbin &&
           device->arch >= manifest->least_arch && device->driver >= manifest->least_driver;
}

bool manifest_runs_on(const struct manifest *manifest, const struct device *device,
                      struct error *err)
{
    struct text devices = {0};

    if (manifest_has_code_for(manifest, device))
        return true;
    manifest_describe_devices(manifest, &devices);
    error_record(err, ERR_SYSTEM, "%s does not run on %s: it needs %s", manifest->app.name,
                 device->model, text_string(&devices));
    text_free(&devices);
    return false;
}

int manifest_files_for(const struct manifest *manifest, enum device_kind kind,
                       const struct bundle_file *files[MANIFEST_MAX_FILES])
{
    const struct app *app = &manifest->app;
    int count = 0;

    for (; manifest->program && count < manifest->file_count; count++)
        files[count] = &manifest->files[count];
    if (manifest->program)
        return count;
    files[count++] = kind == DEVICE_CUDA ? manifest->fatbin : manifest->cpu_variant;
    for (int i = 0; i < app->buffer_count; i++)
        if (app->buffers[i].file)
            files[count++] = manifest_find_file(manifest, app->buffers[i].file);
    return count;
}

void manifest_describe_devices(const struct manifest *manifest, struct text *text)
{
    if (manifest->program)
        program_describe_devices(manifest->program, text);
    if (manifest->fatbin)
        text_printf(text,
                    "a GPU of compute capability %d.%d or newer with a driver for CUDA %s or newer",
                    manifest->least_arch / 10, manifest->least_arch % 10,
                    device_driver_name(manifest->least_driver).text);
    if (manifest->cpu_variant)
        text_printf(text, "%sa CPU (%s)", manifest->fatbin ? ", or " : "", manifest->machine);
}
