/* The units that --set, --sweep, --range and --each describe: every combination of their values,
 * with the last flag varying fastest. Start from {0}, and call grid_free whatever happens. */
#pragma once

#include "common/command.h"
#include "workunits/input_file.h"

/* One flag. */
struct axis {
    char names[2][NAME_BYTES]; /* only a range has a second */
    int64_t count;
    json_t *listed; /* the values, or an input's files; or NULL, and they are counted off: */
    wide_int first, last, step;
    int exponent; /* of ten, for all three */
    bool is_input;
    bool is_each;           /* its files' names go with the units */
    int buffer, first_file; /* an input's */
};

struct grid_file {
    char *path; /* of its raw elements; but for one of many, see grid_each_file */
    struct file_ref ref;
    char *given_path;
    struct npy_shape shape;
    int buffer;
    bool is_one_of_many; /* given by --each, or by a table */
    json_t *entry;       /* as a row has it */
};

struct grid {
    const struct app *app;
    struct axis axes[APP_MAX_PARAMS + APP_MAX_BUFFERS];
    int axis_count;
    int64_t unit_count;
    struct grid_file *files; /* the inputs, hashed */
    int file_count;
    bool files_differ;   /* so the first unit and the last do not speak for the rest */
    bool told_of_header; /* once is enough */
    struct path scratch; /* for converted files, once there is one */
};

bool grid_read(const struct app *app, const struct arguments *arguments, struct grid *grid,
               struct error *err);
/* The names that the flags give values for, and one unit's values for them, as yet unchecked. */
json_t *grid_columns(const struct grid *grid);
json_t *grid_row(const struct grid *grid, int64_t index);
/* Makes and checks the unit at `index`, counting from 0. */
bool grid_unit(const struct grid *grid, int64_t index, struct unit *unit, struct error *err);
/* Checks what a unit's size cannot show about its files: those that `index` chooses, or one. */
bool grid_check_files(const struct grid *grid, int64_t index, const struct unit *unit,
                      struct error *err);
bool grid_check_file(const struct grid *grid, const struct grid_file *file, const struct unit *unit,
                     struct error *err);
/* The file of --each that `index` chooses, or NULL. */
const char *grid_each_path(const struct grid *grid, int64_t index);
/* Whether a flag gives values for that parameter or input. */
bool grid_gives(const struct grid *grid, const char *name);
bool grid_check_room(const struct grid *grid, int64_t more_files, struct error *err);
/* Adds to grid->files. A `name` makes it one of many, and goes with its units. */
bool grid_add_file(struct grid *grid, int buffer, const char *path, const char *name,
                   struct error *err);
/* Visits each file's raw elements. One of many is converted again when its turn comes, so that a
 * batch needs no room for a second copy of itself. */
typedef bool grid_file_visitor(void *context, const char *path, const struct file_ref *ref,
                               struct error *err);
bool grid_each_file(const struct grid *grid, grid_file_visitor *visit, void *context,
                    struct error *err);
bool grid_is_folder(const char *path);
void grid_free(struct grid *grid);
