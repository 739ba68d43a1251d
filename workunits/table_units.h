/* A table with a row for each unit, read a row at a time. Errors name the table and the place. */
#pragma once

#include "common/number.h"
#include "workunits/grid.h"
#include "workunits/table_survey.h"

struct table_units {
    const char *name; /* for messages */
    struct path folder;
    struct grid *grid;
    struct sheet sheet;
    struct table_header header;
    struct number_style style;
    struct table_survey survey;
    json_t *file_places;        /* in grid->files, by input and cell */
    int files[APP_MAX_BUFFERS]; /* the same, for the latest row */
    int input_count;
    struct text unguarded; /* the latest cell of text */
};

/* The grid gives the app, and takes the files. Adds the names of the parameters and inputs that the
 * table gives to `columns`, and to `notes` whatever the user should know of how it was read. The
 * caller calls table_units_close whatever happens. */
bool table_units_open(const char *path, const struct table_choices *choices, struct grid *grid,
                      json_t *columns, json_t *notes, struct table_units *table, struct error *err);
/* Adds the next row's values to `values`: one for each of those names, and then each label. There
 * are table->survey.row_count rows. */
bool table_units_next(struct table_units *table, json_t *values, struct error *err);
/* Passes over a row without reading its cells. */
bool table_units_skip(struct table_units *table, struct error *err);
bool table_units_rewind(struct table_units *table, struct error *err);
/* Puts the latest row's place before a message, and returns false. */
bool table_units_blame(const struct table_units *table, struct error *err);
void table_units_close(struct table_units *table);
