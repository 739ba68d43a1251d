#include "workunits/output_folder.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/npy.h"
#include "common/transfer.h"
#include "workunits/listing.h"

static struct word file_name(const struct output_folder *folder, const char *output)
{
    return word_printf("%s%s", output, folder->npy_app ? ".npy" : "");
}

/* Made here as the server would make it, so that what follows it is the raw file, which has a known
 * hash and may come straight from a store. */
static bool make_npy_header(const struct app *app, const json_t *row, const char *output,
                            int64_t size_bytes, struct text *header, struct error *err)
{
    const int place = app_find_buffer(app, output);
    struct npy_shape shape;
    struct unit unit;

    if (place < 0)
        return error_set(err, ERR_INVALID, "%s has no output called %s", app->name, output);
    const struct buffer *buffer = &app->buffers[place];
    if (!unit_read(app, row, &unit, err) ||
        !npy_shape_of_buffer(buffer, &unit, size_bytes / (int64_t)buffer->element.size_bytes,
                             &shape, err))
        return false;
    npy_add_header(header, &buffer->element, &shape);
    return true;
}

static bool bring(struct output_folder *folder, const char *source, const struct text *head,
                  const struct file_ref *ref, const char *target, struct error *err)
{
    const bool exists = file_exists(target);

    if (exists && transfer_check(target, target, head, ref, err)) {
        meter_spare(&folder->meter, ref->size_bytes);
        return true;
    }
    if (!folder_make(path_parent(target).text, 0777, err) ||
        !session_download_metered(folder->view->session.http, source, head, ref, target,
                                  &folder->meter, err))
        return false;
    folder->replaced_count += exists;
    return true;
}

static bool save_file(struct output_folder *folder, const json_t *row, const char *output,
                      const struct file_ref *ref, struct error *err)
{
    const int64_t unit = json_integer_at(row, "unit");
    const struct path name = path_printf("%" PRId64 "/%s", unit, file_name(folder, output).text);
    const struct path source =
        path_printf("/batches/%s/units/%" PRId64 "/files/%s", folder->view->name, unit, output);
    struct text head = {0};
    const bool ok =
        (!folder->npy_app ||
         make_npy_header(folder->npy_app, row, output, ref->size_bytes, &head, err)) &&
        bring(folder, source.text, &head, ref, path_join(folder->path, name.text).text, err) &&
        (!folder->note ||
         folder->note(folder->context, name.text, head.size ? NULL : &ref->sha256, err));

    text_free(&head);
    return ok;
}

typedef bool file_visitor(struct output_folder *folder, const json_t *row, const char *output,
                          const struct file_ref *ref, struct error *err);

static bool each_file(struct output_folder *folder, const json_t *row, file_visitor *visit,
                      struct error *err)
{
    const char *output;
    struct file_ref ref;
    json_t *file;

    json_object_foreach(json_object_get(row, "files"), output, file)
        if (!session_check_name("an output", output + strspn(output, "_"), err) ||
            !json_to_file_ref(file, &ref, err) || !visit(folder, row, output, &ref, err))
            return false;
    return true;
}

static bool count_file(struct output_folder *folder, const json_t *row, const char *output,
                       const struct file_ref *ref, struct error *err)
{
    (void)row;
    if (!folder->names)
        folder->names = json_object();
    json_object_set_new(folder->names, file_name(folder, output).text, json_null());
    folder->file_count++;
    return !__builtin_add_overflow(folder->size_bytes, ref->size_bytes, &folder->size_bytes) ||
           error_set(err, ERR_TOO_LARGE, "the server lists more files than any disk holds");
}

static bool count_row(void *context, const json_t *row, struct error *err)
{
    struct output_folder *folder = context;

    return unit_set_add_row(&folder->units, row, &(int64_t){0}, err) &&
           each_file(folder, row, count_file, err);
}

static bool save_row(void *folder, const json_t *row, struct error *err)
{
    return each_file(folder, row, save_file, err);
}

static void remove_files(const struct output_folder *folder, int64_t unit)
{
    const struct path path = path_printf("%s/%" PRId64, folder->path, unit);
    const char *name;
    json_t *unused;

    json_object_foreach(folder->names, name, unused)
        unlink(path_join(path.text, name).text);
    rmdir(path.text);
}

static bool follow_event(void *folder, const json_t *row, struct error *err)
{
    if (text_equal(json_string_at(row, "event"), "withdrawn"))
        remove_files(folder, json_integer_at(row, "unit"));
    /* A later event may have withdrawn this result, or replaced it. */
    return save_row(folder, row, err) || err->code == ERR_NOT_FOUND || err->code == ERR_UNTRUSTED;
}

static bool go_through(struct output_folder *folder, FILE *rows, row_visitor *visit,
                       struct error *err)
{
    free(folder->units.bits);
    folder->units.bits = NULL;
    folder->file_count = folder->size_bytes = 0;
    if (!listing_each_saved(rows, count_row, folder, err))
        return false;
    if (!folder->names)
        return true;
    folder->meter = (struct meter){"downloading", .total_bytes = folder->size_bytes};
    const bool ok = listing_each_saved(rows, visit, folder, err);
    progress_clear(&folder->meter.bar);
    return ok;
}

bool output_folder_fetch(struct output_folder *folder, FILE *rows, struct error *err)
{
    return go_through(folder, rows, save_row, err);
}

bool output_folder_follow(struct output_folder *folder, FILE *events, struct error *err)
{
    return go_through(folder, events, follow_event, err);
}

struct search {
    const struct output_folder *folder;
    void (*visit)(void *context, const char *path);
    void *context;
    struct path unit_path;
    bool is_ours;
};

static void look_at_file(void *context, const char *name)
{
    const struct search *search = context;

    if (!search->is_ours || !json_has(search->folder->names, name))
        search->visit(search->context, path_join(search->unit_path.text, name).text);
}

static void look_at_unit(void *context, const char *name)
{
    struct search *search = context;
    const int64_t unit = strtoll(name, NULL, 10);

    if (!text_equal(word_printf("%" PRId64, unit).text, name))
        return;
    search->unit_path = path_join(search->folder->path, name);
    search->is_ours = unit_set_has(&search->folder->units, unit);
    folder_each(search->unit_path.text, look_at_file, search);
}

void output_folder_each_stray(const struct output_folder *folder,
                              void (*visit)(void *context, const char *path), void *context)
{
    folder_each(folder->path, look_at_unit, &(struct search){folder, visit, .context = context});
}

void output_folder_free(struct output_folder *folder)
{
    free(folder->units.bits);
    json_decref(folder->names);
}
