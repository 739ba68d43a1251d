/* From an app's folder to a manifest and its files. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/log.h"
#include "workunits/app_file.h"
#include "workunits/bundle.h"
#include "workunits/compile.h"
#include "workunits/kernel_names.h"

#define MAX_SOURCES 256
/* The first with atomicAdd for doubles. */
#define DEFAULT_LEAST_ARCH 60

struct builder {
    const char *app_folder;
    json_t *declaration; /* app.json */
    struct app app;
    struct build_flags flags;
    struct compilation job;
    json_t *cuda, *cpu, *files;
};

static bool check_sources(const struct builder *builder, struct error *err)
{
    json_t *sources, *source;
    size_t i;
    int fd;

    if (!json_get_array(builder->declaration, "sources", MAX_SOURCES, &sources, err))
        return false;
    json_array_foreach(sources, i, source) {
        const char *name = json_string_value(source);

        if (!name || !name[0] || name[0] == '/' || strpbrk(name, "\"\\\r\n")) {
            error_record(err, ERR_INVALID,
                         "sources[%zu] is %s, but must be a relative path, with / between folders",
                         i, json_brief(source).text);
            return error_blame(err, source);
        }
        if (!file_open(path_join(builder->app_folder, name).text, &fd, NULL, err)) {
            error_blame(err, source);
            return error_prefix(err, "sources[%zu]", i);
        }
        close(fd);
    }
    return json_array_size(sources) > 0 || error_set(err, ERR_INVALID, "\"sources\" is empty");
}

static bool list_file(struct builder *builder, const char *name, struct file_ref *ref,
                      struct error *err)
{
    int fd;
    const bool ok = file_open(path_join(builder->job.scratch, name).text, &fd, NULL, err) &&
                    hash_file(fd, ref, err);

    file_close(&fd);
    if (ok)
        json_object_set_new(builder->files, name, json_from_file_ref(ref));
    return ok;
}

/* Its file gives a table its count, where app.json does not. */
static bool add_table(struct builder *builder, const struct buffer *table, struct error *err)
{
    json_t *declared =
        json_object_get(json_object_get(builder->declaration, "buffers"), table->name);
    struct file_ref ref;

    if (!json_has(builder->files, table->file) &&
        file_exists(path_join(builder->job.scratch, table->file).text))
        return error_set(err, ERR_INVALID,
                         "the build needs the name %s; call the file something else", table->file);
    if (!file_copy(path_join(builder->app_folder, table->file).text,
                   path_join(builder->job.scratch, table->file).text, err) ||
        !list_file(builder, table->file, &ref, err))
        return false;
    if (ref.size_bytes % (int64_t)table->element.size_bytes)
        return error_set(err, ERR_INVALID,
                         "%s has %" PRId64 " bytes, but must hold whole elements of %zu bytes each",
                         table->file, ref.size_bytes, table->element.size_bytes);
    if (!table->count && !table->dimension_count)
        json_object_set_new(declared, "count",
                            json_integer(ref.size_bytes / (int64_t)table->element.size_bytes));
    return true;
}

static bool add_files(struct builder *builder, struct error *err)
{
    struct file_ref ref;

    for (const struct buffer *buffer = builder->app.buffers;
         buffer < builder->app.buffers + builder->app.buffer_count; buffer++)
        if (buffer->file && !add_table(builder, buffer, err))
            return error_prefix(err, "buffers.%s", buffer->name);
    return (!builder->cuda || list_file(builder, FATBIN_FILE, &ref, err)) &&
           (!builder->cpu || list_file(builder, CPU_VARIANT_FILE, &ref, err));
}

static void show_output(struct text *output)
{
    char *rest = NULL;

    for (char *line = output->size ? strtok_r(output->bytes, "\n", &rest) : NULL; line;
         line = strtok_r(NULL, "\n", &rest))
        log_line("%s", line);
}

static void explain_no_variant(const struct builder *builder, const struct error *failure)
{
    const char *output = text_string(&builder->job.output),
               *line = strstr(output, "undefined reference");

    line = line ? line : strstr(output, "error");
    while (line && line > output && line[-1] != '\n')
        line--;
    line = line ? line : failure->message;
    log_line("This bundle has no CPU variant, so only GPUs can run it: %.*s",
             (int)strcspn(line, "\n"), line);
}

/* In place of the compiler's errors, if they come of a mistyped name. */
static bool check_kernel_names(const struct builder *builder, struct error *err)
{
    return !strstr(text_string(&builder->job.output), KERNEL_NAME_PLACE) ||
           kernel_names_check(builder->app_folder, builder->declaration, &builder->app, err);
}

static bool compile(struct builder *builder, const struct build_options *options, struct error *err)
{
    struct compilation *job = &builder->job;

    if (options->for_gpu) {
        const bool compiled = compile_for_gpu(job, options->only_arch, &builder->cuda, err);
        const bool has_toolkit = compiled || err->code != ERR_NOT_FOUND;

        if (!compiled && !check_kernel_names(builder, err))
            return false;
        if (has_toolkit)
            show_output(&job->output);
        if (!compiled && (has_toolkit || !options->for_cpu))
            return false;
        if (!compiled)
            log_line("This bundle has no code for GPUs, so only CPUs can run it: %s.",
                     err->message);
    }
    if (!options->for_cpu || compile_for_cpu(job, &builder->cpu, err))
        return true;
    if (builder->cuda)
        explain_no_variant(builder, err);
    else if (check_kernel_names(builder, err))
        show_output(&job->output);
    return builder->cuda != NULL;
}

static bool prepare_scratch(struct builder *builder, struct bundle *bundle, struct error *err)
{
    struct path whole;

    if (!folder_make_temporary(&bundle->folder, err))
        return false;
    bundle->is_scratch = true;
    builder->job =
        (struct compilation){&builder->app,       json_object_get(builder->declaration, "sources"),
                             bundle->folder.text, DEFAULT_LEAST_ARCH,
                             json_object(),       {0},
                             json_object(),       &builder->flags};
    if (json_has(builder->declaration, "min_arch") &&
        !json_get_int(builder->declaration, "min_arch", 50, 999, &builder->job.least_arch, err))
        return false;
    for (int i = 0; i < builder->app.kernel_count; i++)
        json_object_set_new(builder->job.kernels, builder->app.kernels[i], json_object());
    for (int i = 0; i < builder->app.symbol_count; i++)
        json_object_set_new(builder->job.symbols, builder->app.symbols[i], json_object());
    return (realpath(builder->app_folder, whole.text) &&
            symlink(whole.text, path_join(bundle->folder.text, "app").text) == 0) ||
           error_errno(err, "cannot link to %s", builder->app_folder);
}

static bool write_manifest(struct builder *builder, struct bundle *bundle, struct error *err)
{
    const struct path path = path_join(bundle->folder.text, MANIFEST_FILE);
    const int format = builder->app.needs_format_2 ? 2 : MANIFEST_FORMAT;

    json_object_del(builder->declaration, "sources");
    json_object_del(builder->declaration, "flags");
    json_object_del(builder->declaration, "min_arch");
    json_t *manifest =
        json_pack("{ss si ss sO sO sO* sO* sO}", "type", MANIFEST_TYPE, "format", format, "kind",
                  "kernels", "app", builder->declaration, "kernels", builder->job.kernels, "cuda",
                  builder->cuda, "cpu", builder->cpu, "files", builder->files);
    if (builder->app.symbol_count)
        json_object_set(manifest, "symbols", builder->job.symbols);
    const bool ok = json_write_file(path.text, manifest, 0644, err) &&
                    file_read(path.text, MANIFEST_MAX_BYTES, &bundle->text, err) &&
                    manifest_parse(&bundle->text, &bundle->manifest, err);
    json_decref(manifest);
    return ok;
}

static bool build_kernels(const char *app_folder, json_t *declaration,
                          const struct build_options *options, struct bundle *bundle,
                          struct error *err)
{
    struct builder builder = {app_folder, declaration, .files = json_object()};
    const bool ok = app_read(declaration, &builder.app, err) && check_sources(&builder, err) &&
                    build_flags_read(declaration, &builder.flags, err) &&
                    prepare_scratch(&builder, bundle, err) && compile(&builder, options, err) &&
                    add_files(&builder, err) && write_manifest(&builder, bundle, err);

    json_decref(builder.job.kernels);
    json_decref(builder.job.symbols);
    build_flags_free(&builder.flags);
    json_decref(builder.cuda);
    json_decref(builder.cpu);
    json_decref(builder.files);
    text_free(&builder.job.output);
    app_free(&builder.app);
    return ok;
}

bool bundle_build(const char *app_folder, const struct build_options *options,
                  struct bundle *bundle, struct error *err)
{
    const struct path path = path_join(app_folder, APP_FILE);
    struct loose_json file = {0};

    if (!options->for_gpu && !options->for_cpu)
        return error_set(err, ERR_USAGE, "--no-gpu and --no-cpu together leave nothing to build");
    if (!file_exists(path.text))
        return error_set(err, ERR_NOT_FOUND, "%s is not a folder with an " APP_FILE " in it",
                         app_folder);
    const bool ok = app_file_read(path.text, &file, err) &&
                    ((json_has(file.root, "program")
                          ? bundle_build_program(app_folder, file.root, bundle, err)
                          : build_kernels(app_folder, file.root, options, bundle, err)) ||
                     loose_json_locate(&file, err));
    loose_json_free(&file);
    return ok;
}
