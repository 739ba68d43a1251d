/* The files of a grid's inputs. */
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "common/log.h"
#include "common/protocol.h"
#include "workunits/grid.h"

#define MAX_FILES 1000000

/* A program reads its files itself. */
static const struct buffer *buffer_to_fit(const struct grid *grid, int buffer)
{
    return grid->app->step_count ? &grid->app->buffers[buffer] : NULL;
}

/* A path that is too long keeps its end. */
static json_t *name_of_file(const char *path)
{
    const size_t size = strlen(path);

    return json_printable(size <= INPUT_NAME_MAX_BYTES
                              ? path
                              : path_printf("...%s", path + size + 3 - INPUT_NAME_MAX_BYTES).text);
}

bool grid_check_room(const struct grid *grid, int64_t more_files, struct error *err)
{
    return grid->file_count + more_files <= MAX_FILES ||
           error_set(err, ERR_INVALID, "a submission takes at most %d files", MAX_FILES);
}

bool grid_add_file(struct grid *grid, int buffer, const char *path, const char *name,
                   struct error *err)
{
    struct input_file file;

    if (!grid_check_room(grid, 1, err))
        return false;
    if (!grid->scratch.text[0] && !folder_make_temporary(&grid->scratch, err))
        return false;
    const struct path converted = path_printf("%s/%d", grid->scratch.text, grid->file_count);
    if (!input_file_read(path, buffer_to_fit(grid, buffer), converted.text, &file, err))
        return false;
    if (file.guessed_header && !grid->told_of_header)
        log_line("Line %" PRId64 " of %s is taken for a header. Its names are not all those of the "
                 "fields, so the columns are taken in order.",
                 file.guessed_header, path);
    grid->told_of_header |= file.guessed_header > 0;
    if (name)
        unlink(converted.text);
    json_t *entry = json_from_file_ref(&file.ref);
    if (name)
        json_object_set_new(entry, "name", name_of_file(name));
    grid->files = memory_grow(grid->files, grid->file_count, sizeof *grid->files);
    grid->files[grid->file_count++] =
        (struct grid_file){string_copy(file.is_converted ? converted.text : path),
                           file.ref,
                           string_copy(path),
                           file.shape,
                           buffer,
                           name != NULL,
                           entry};
    return true;
}

/* An array with its sides swapped has the right size, and would give a wrong answer. */
bool grid_check_file(const struct grid *grid, const struct grid_file *file, const struct unit *unit,
                     struct error *err)
{
    const struct buffer *buffer = &grid->app->buffers[file->buffer];
    struct text found = {0}, wanted = {0};
    struct npy_shape shape;

    if (file->shape.count < 2 || buffer->dimension_count < 2)
        return true;
    if (!npy_shape_of_buffer(buffer, unit, unit->counts[file->buffer], &shape, err))
        return false;
    npy_add_shape(&found, &file->shape);
    npy_add_shape(&wanted, &shape);
    const bool ok = text_equal(found.bytes, wanted.bytes) ||
                    error_set(err, ERR_INVALID, "%s has the shape %s, but these values need %s",
                              file->given_path, found.bytes, wanted.bytes);
    text_free(&found);
    text_free(&wanted);
    return ok;
}

bool grid_check_files(const struct grid *grid, int64_t index, const struct unit *unit,
                      struct error *err)
{
    for (int i = grid->axis_count - 1; i >= 0; index /= grid->axes[i--].count) {
        const struct axis *axis = &grid->axes[i];

        if (axis->is_input &&
            !grid_check_file(grid, &grid->files[axis->first_file + index % axis->count], unit, err))
            return false;
    }
    return true;
}

const char *grid_each_path(const struct grid *grid, int64_t index)
{
    for (int i = grid->axis_count - 1; i >= 0; index /= grid->axes[i--].count)
        if (grid->axes[i].is_each)
            return grid->files[grid->axes[i].first_file + index % grid->axes[i].count].given_path;
    return NULL;
}

static bool visit_file(const struct grid *grid, const struct grid_file *file,
                       grid_file_visitor *visit, void *context, struct error *err)
{
    struct input_file again;

    if (!file->is_one_of_many || text_equal(file->path, file->given_path))
        return visit(context, file->path, &file->ref, err);
    const bool ok =
        input_file_read(file->given_path, buffer_to_fit(grid, file->buffer), file->path, &again,
                        err) &&
        (hash_equal(&again.ref.sha256, &file->ref.sha256) ||
         error_set(err, ERR_INVALID, "%s changed while it was submitted", file->given_path)) &&
        (visit(context, file->path, &file->ref, err) || error_prefix(err, "%s", file->given_path));
    unlink(file->path);
    return ok;
}

bool grid_each_file(const struct grid *grid, grid_file_visitor *visit, void *context,
                    struct error *err)
{
    for (int i = 0; i < grid->file_count; i++)
        if (!visit_file(grid, &grid->files[i], visit, context, err))
            return false;
    return true;
}
