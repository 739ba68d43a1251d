#include "workunits/grid.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/protocol.h"

static char *trimmed(char *text)
{
    size_t size = strlen(text);

    while (size > 0 && text[size - 1] == ' ')
        text[--size] = '\0';
    return text + strspn(text, " ");
}

/* Cuts `text` at the first `mark`, and returns what follows it, or NULL. */
static char *cut(char *text, const char *mark)
{
    char *found = text ? strstr(text, mark) : NULL;

    if (!found)
        return NULL;
    *found = '\0';
    return found + strlen(mark);
}

static bool claim_name(struct grid *grid, struct axis *axis, int place, const char *name,
                       struct error *err)
{
    const int buffer = app_find_buffer(grid->app, name);

    axis->is_input |= buffer >= 0;
    axis->buffer = buffer;
    axis->first_file = grid->file_count;
    if (buffer >= 0 ? grid->app->buffers[buffer].role != ROLE_INPUT
                    : app_find_param(grid->app, name) < 0)
        return unit_unknown_name(grid->app, name, err);
    if (grid_gives(grid, name))
        return error_set(err, ERR_INVALID, "%s is given twice", name);
    text_copy_printable(axis->names[place], NAME_BYTES, name);
    return true;
}

static bool add_file(struct grid *grid, struct axis *axis, const char *path, struct error *err)
{
    if (!grid_add_file(grid, axis->buffer, path, axis->is_each ? path : NULL, err))
        return false;
    const struct grid_file *file = &grid->files[grid->file_count - 1];
    grid->files_differ |= axis->is_each || file->shape.count > 1;
    json_array_append(axis->listed, file->entry);
    return true;
}

struct listing {
    const char *folder;
    struct text paths; /* each ends with a NUL */
    int64_t count;
};

bool grid_is_folder(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static void add_entry(void *context, const char *name)
{
    struct listing *listing = context;
    const char *folder = listing->folder;
    const struct path path =
        path_printf("%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", name);

    if (name[0] == '.' || grid_is_folder(path.text))
        return;
    text_add(&listing->paths, path.text, strlen(path.text) + 1);
    listing->count++;
}

/* A folder stands for the files in it, since a command line holds only so many. */
static bool add_file_or_folder(struct grid *grid, struct axis *axis, const char *path,
                               struct error *err)
{
    struct listing listing = {.folder = path};

    if (!grid_is_folder(path))
        return add_file(grid, axis, path, err);
    folder_each(path, add_entry, &listing);
    /* Too many are refused before any is read. */
    bool ok = listing.count ? grid_check_room(grid, listing.count, err)
                            : error_set(err, ERR_INVALID, "found no file in the folder %s", path);
    for (size_t at = 0; ok && at < listing.paths.size; at += strlen(listing.paths.bytes + at) + 1)
        ok = add_file(grid, axis, listing.paths.bytes + at, err);
    text_free(&listing.paths);
    return ok;
}

static bool read_list(struct grid *grid, struct axis *axis, char *values, bool several,
                      struct error *err)
{
    axis->listed = json_array();
    for (char *value = values, *rest; value; value = rest, axis->count++) {
        rest = several ? cut(value, ",") : NULL;
        value = several ? trimmed(value) : value;
        /* In 1,000,000 the commas do not separate values. */
        if (axis->count > 0 && !axis->is_input && value[0] == '0' &&
            strspn(value, "0123456789") == 3)
            return error_set(err, ERR_INVALID,
                             "commas separate the values, so write numbers without them");
        if (!axis->is_input)
            json_array_append_new(axis->listed, json_printable(value));
        else if (!add_file(grid, axis, value, err))
            return false;
    }
    return true;
}

/* Reads FIRST..LAST:STEP, where a missing STEP is 1. */
static bool read_steps(struct axis *axis, char *text, struct error *err)
{
    char *last = cut(text, ".."), *step = cut(last, ":");
    const char *parts[] = {text, last, step ? step : "1"};
    struct decimal numbers[3];

    if (!last || axis->is_input)
        return error_set(err, ERR_INVALID, "it must give numbers, as FIRST..LAST:STEP");
    for (int i = 0; i < 3; i++) {
        if (last[0] == '.' || !decimal_parse(parts[i], &numbers[i]))
            return error_set(err, ERR_INVALID, "\"%s\" is not a number",
                             last[0] == '.' ? last : parts[i]);
        axis->exponent = i ? LESSER(axis->exponent, numbers[i].exponent) : numbers[i].exponent;
    }
    /* A range counts items one by one. */
    axis->exponent = axis->names[1][0] ? 0 : axis->exponent;
    for (int i = 0; i < 3; i++)
        if (!decimal_rescale(&numbers[i], axis->exponent))
            return error_set(err, ERR_INVALID, "%s %s", parts[i],
                             axis->names[1][0] ? "is not a whole number of 64 bits"
                                               : "is too far in size from the others");
    axis->first = numbers[0].digits;
    axis->last = numbers[1].digits;
    axis->step = numbers[2].digits;
    if (axis->step == 0 || (axis->step < 0 && axis->names[1][0]))
        return error_set(err, ERR_INVALID, "the step cannot be %s", parts[2]);
    if (axis->last != axis->first && (axis->last < axis->first) != (axis->step < 0))
        return error_set(err, ERR_INVALID, "steps of %s never get from %s to %s", parts[2],
                         parts[0], parts[1]);
    axis->count = (int64_t)LESSER((axis->last - axis->first) / axis->step + 1, BATCH_MAX_UNITS + 1);
    return true;
}

static bool begin_axis(struct grid *grid, const char *name, struct axis **axis, struct error *err)
{
    if (grid->axis_count == (int)COUNT_OF(grid->axes))
        return error_set(err, ERR_INVALID, "there are more values than parameters and inputs");
    *axis = &grid->axes[grid->axis_count++];
    return claim_name(grid, *axis, 0, name, err);
}

static bool end_axis(struct grid *grid, const struct axis *axis, struct error *err)
{
    grid->unit_count *= axis->count;
    return grid->unit_count <= BATCH_MAX_UNITS ||
           error_set(err, ERR_INVALID,
                     "that makes more than the limit of %" PRId64 " units in a batch",
                     BATCH_MAX_UNITS);
}

/* The files are the operands after the app's name. */
static bool read_each(struct grid *grid, const char *name, const struct arguments *arguments,
                      struct error *err)
{
    struct axis *axis;

    if (!begin_axis(grid, name, &axis, err))
        return false;
    if (!axis->is_input)
        return error_set(err, ERR_INVALID, "%s is a parameter, so give its values with --sweep",
                         name);
    axis->is_each = true;
    axis->listed = json_array();
    for (int i = 1; i < arguments->operand_count; i++)
        if (!add_file_or_folder(grid, axis, arguments->operands[i], err))
            return false;
    axis->count = (int64_t)json_array_size(axis->listed);
    return axis->count ? end_axis(grid, axis, err)
                       : error_set(err, ERR_USAGE, "the files must follow it");
}

static bool read_axis(struct grid *grid, const struct flag *flag, char *text, struct error *err)
{
    const bool is_range = text_equal(flag->name, "range"),
               is_sweep = text_equal(flag->name, "sweep");
    char *values = cut(text, "="), *second = is_range ? cut(text, ",") : NULL;
    struct axis *axis;

    if (!values || (is_range && (!second || !strchr(values, ':'))))
        return error_set(err, ERR_USAGE, "it must have the form %s", flag->value);
    if (!begin_axis(grid, trimmed(text), &axis, err) ||
        (second && !claim_name(grid, axis, 1, trimmed(second), err)))
        return false;
    if (is_range || (is_sweep && !axis->is_input && strstr(values, ".."))
            ? !read_steps(axis, values, err)
            : !read_list(grid, axis, values, is_sweep, err))
        return false;
    return end_axis(grid, axis, err);
}

bool grid_read(const struct app *app, const struct arguments *arguments, struct grid *grid,
               struct error *err)
{
    static const char *const ours[] = {"set", "sweep", "range", "each", NULL};

    grid->app = app;
    grid->unit_count = 1;
    for (const struct given_flag *given = arguments->flags;
         given < arguments->flags + arguments->flag_count; given++) {
        if (names_find(ours, given->flag->name) < 0)
            continue;
        char *text = string_copy(given->value);
        const bool ok = text_equal(given->flag->name, "each")
                            ? read_each(grid, text, arguments, err)
                            : read_axis(grid, given->flag, text, err);
        free(text);
        if (!ok)
            return error_prefix(err, "--%s %.100s", given->flag->name, given->value);
    }
    return true;
}

static json_t *number_of(const struct axis *axis, wide_int digits)
{
    const bool is_plain =
        !axis->exponent && -EXACT_IN_DOUBLE <= digits && digits <= EXACT_IN_DOUBLE;

    return is_plain ? json_integer((json_int_t)digits)
                    : json_string(decimal_format((struct decimal){digits, axis->exponent}).text);
}

/* The last flag's come first, since they are the lowest digits of an index. */
json_t *grid_columns(const struct grid *grid)
{
    json_t *names = json_array();

    for (int i = grid->axis_count - 1; i >= 0; i--)
        for (int k = 0; k < 2 && grid->axes[i].names[k][0]; k++)
            json_array_append_new(names, json_string(grid->axes[i].names[k]));
    return names;
}

json_t *grid_row(const struct grid *grid, int64_t index)
{
    json_t *row = json_array();

    for (int i = grid->axis_count - 1; i >= 0; index /= grid->axes[i--].count) {
        const struct axis *axis = &grid->axes[i];
        const int64_t place = index % axis->count;
        const wide_int at = axis->first + place * axis->step;

        json_array_append_new(row, axis->listed
                                       ? json_incref(json_array_get(axis->listed, (size_t)place))
                                       : number_of(axis, at));
        if (axis->names[1][0])
            json_array_append_new(row, number_of(axis, LESSER(axis->step, axis->last - at + 1)));
    }
    return row;
}

bool grid_gives(const struct grid *grid, const char *name)
{
    for (const struct axis *axis = grid->axes; axis < grid->axes + grid->axis_count; axis++)
        if (text_equal(axis->names[0], name) || text_equal(axis->names[1], name))
            return true;
    return false;
}

bool grid_unit(const struct grid *grid, int64_t index, struct unit *unit, struct error *err)
{
    json_t *names = grid_columns(grid), *row = grid_row(grid, index);
    struct unit_columns columns;
    const bool is_read = unit_columns_read(grid->app, names, &columns, err) &&
                         unit_read_row(grid->app, &columns, row, unit, err);

    json_decref(names);
    json_decref(row);
    return is_read && grid_check_files(grid, index, unit, err);
}

void grid_free(struct grid *grid)
{
    for (int i = 0; i < grid->axis_count; i++)
        json_decref(grid->axes[i].listed);
    for (int i = 0; i < grid->file_count; i++) {
        free(grid->files[i].path);
        free(grid->files[i].given_path);
        json_decref(grid->files[i].entry);
    }
    free(grid->files);
    if (grid->scratch.text[0])
        folder_remove(grid->scratch.text);
}
