/* From an app.json that names a program to a manifest. The bundle's scratch folder holds only links
 * to the executable and its libraries, since those may be large. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/program.h"
#include "workunits/bundle.h"
#include "workunits/executable.h"

struct packer {
    const char *app_folder;
    struct bundle *bundle;
    struct executable executable;
    json_t *paths; /* of the libraries, by name */
    json_t *code, *files;
};

static struct path locate(const struct packer *packer, const char *path)
{
    return path[0] == '/' || !packer->app_folder ? path_printf("%s", path)
                                                 : path_join(packer->app_folder, path);
}

static const char *last_part(const char *path)
{
    return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

/* A bundle's files have plain names, which libstdc++ has not. */
static struct word choose_name(const struct packer *packer, const char *wish)
{
    const bool is_taken = !isalnum((unsigned char)wish[0]) || text_equal(wish, "lib") ||
                          text_starts_with(wish, MANIFEST_FILE);
    struct word name = word_printf("%s%.56s", is_taken ? "x" : "", wish);

    for (char *at = name.text; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("._-", *at))
            *at = '_';
    return json_has(packer->files, name.text)
               ? word_printf("%.57s-%zu", name.text, json_object_size(packer->files))
               : name;
}

/* Sets object[key] to the file's name in the bundle. */
static bool add_file(struct packer *packer, const char *path, const char *wish, json_t *object,
                     const char *key, struct error *err)
{
    const struct word name = choose_name(packer, wish);
    struct file_ref ref;
    struct path whole;
    int fd = -1;
    const bool ok =
        file_open(path, &fd, NULL, err) && hash_file(fd, &ref, err) &&
        ((realpath(path, whole.text) &&
          symlink(whole.text, path_join(packer->bundle->folder.text, name.text).text) == 0) ||
         error_errno(err, "cannot link to %s", path));

    file_close(&fd);
    if (ok) {
        json_object_set_new(packer->files, name.text, json_from_file_ref(&ref));
        json_object_set_new(object, key, json_string(name.text));
    }
    return ok;
}

/* Those that the program opens by itself, which nothing in it lists. */
static bool name_extra(struct packer *packer, const json_t *item, struct error *err)
{
    if (!json_is_string(item))
        return error_set(err, ERR_INVALID, "\"libraries\" must hold paths");
    const struct path path = locate(packer, json_string_value(item));

    if (library_is_of_host(last_part(path.text)))
        return error_set(err, ERR_INVALID,
                         "%s is part of glibc or the driver: each host has its own", path.text);
    return json_object_set_new(packer->paths, last_part(path.text), json_string(path.text)) == 0 ||
           error_set(err, ERR_INVALID, "the path of a library is not UTF-8 text");
}

static bool trace_extra(struct packer *packer, const json_t *item, struct error *err)
{
    const struct path path = locate(packer, json_string_value(item));
    struct executable library;

    if (!executable_read(path.text, &library, err))
        return false;
    packer->executable.uses_gpu |= library.uses_gpu;
    return !library.is_dynamic ||
           executable_add_libraries(path.text, packer->paths, &packer->executable.uses_gpu, err);
}

static bool find_libraries(struct packer *packer, const json_t *declaration, const char *path,
                           struct error *err)
{
    json_t *extras = NULL;
    bool ok = !json_has(declaration, "libraries") ||
              json_get_array(declaration, "libraries", PROGRAM_MAX_LIBRARIES, &extras, err);

    for (size_t i = 0; ok && i < json_array_size(extras); i++)
        ok = name_extra(packer, json_array_get(extras, i), err);
    ok = ok && (!packer->executable.is_dynamic ||
                executable_add_libraries(path, packer->paths, &packer->executable.uses_gpu, err));
    for (size_t i = 0; ok && i < json_array_size(extras); i++)
        ok = trace_extra(packer, json_array_get(extras, i), err);
    return ok && (json_object_size(packer->paths) <= PROGRAM_MAX_LIBRARIES ||
                  error_set(err, ERR_TOO_LARGE, "%s needs %zu libraries, and the limit is %d", path,
                            json_object_size(packer->paths), PROGRAM_MAX_LIBRARIES));
}

static bool add_code(struct packer *packer, const json_t *declaration, struct error *err)
{
    json_t *libraries = json_object(), *library;
    const char *given, *name;

    packer->code = json_pack("{sn so}", "file", "libraries", libraries);
    if (!json_get_string(declaration, "program", &given, err))
        return false;
    const struct path path = locate(packer, given);

    if (!executable_read(path.text, &packer->executable, err) ||
        !find_libraries(packer, declaration, path.text, err) ||
        !add_file(packer, path.text, last_part(given), packer->code, "file", err))
        return false;
    json_object_foreach(packer->paths, name, library)
        if (!add_file(packer, json_string_value(library), name, libraries, name, err))
            return false;
    return true;
}

static bool add_needs(struct packer *packer, const json_t *declaration, struct error *err)
{
    const struct executable *executable = &packer->executable;
    int kind = executable->uses_gpu ? PROGRAM_ON_GPU : PROGRAM_ON_ANY,
        least_arch = executable->least_arch;
    struct device here = {0};

    if ((json_has(declaration, "device") &&
         !json_get_choice(declaration, "device", program_device_names, &kind, err)) ||
        (json_has(declaration, "min_arch") &&
         !json_get_int(declaration, "min_arch", 50, 999, &least_arch, err)))
        return false;
    device_name_machine(&here);
    json_object_update_new(packer->code,
                           json_pack("{ss ss si si}", "machine", here.machine, "device",
                                     program_device_names[kind], "min_arch", least_arch,
                                     "min_driver", executable->least_driver));
    return true;
}

static bool write_manifest(struct packer *packer, json_t *app, struct error *err)
{
    struct bundle *bundle = packer->bundle;
    json_t *manifest =
        json_pack("{ss si ss sO sO sO}", "type", MANIFEST_TYPE, "format", PROGRAM_MANIFEST_FORMAT,
                  "kind", "program", "app", app, "program", packer->code, "files", packer->files);

    json_add_indented(&bundle->text, manifest);
    json_decref(manifest);
    return manifest_parse(&bundle->text, &bundle->manifest, err);
}

/* Before any large file is read, and in app.json's own terms. */
static bool check_app(const json_t *json, struct error *err)
{
    struct app *app = memory_new(1, sizeof *app);
    struct program_spec *spec;
    const bool ok = program_read_app(json, app, &spec, err);

    app_free(app);
    free(app);
    return ok;
}

bool bundle_build_program(const char *app_folder, const json_t *declaration, struct bundle *bundle,
                          struct error *err)
{
    static const char *const builders_keys[] = {"program", "libraries", "device", "min_arch"};
    struct packer packer = {app_folder, bundle, .paths = json_object(), .files = json_object()};
    json_t *app = json_copy((json_t *)declaration);

    for (size_t i = 0; i < COUNT_OF(builders_keys); i++)
        json_object_del(app, builders_keys[i]);
    const bool ok = check_app(app, err) &&
                    (bundle->is_scratch = folder_make_temporary(&bundle->folder, err)) &&
                    add_code(&packer, declaration, err) && add_needs(&packer, declaration, err) &&
                    write_manifest(&packer, app, err);

    json_decref(app);
    json_decref(packer.paths);
    json_decref(packer.code);
    json_decref(packer.files);
    return ok;
}
