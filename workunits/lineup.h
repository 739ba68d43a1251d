/* All the units that a "lull submit" describes, in order: each row of its table, if it has one,
 * with each combination of its flags' values. Start from {0}, and call lineup_free whatever
 * happens. */
#pragma once

#include "workunits/table_units.h"

struct lineup {
    int64_t unit_count;
    json_t *columns, *label_names; /* a row has a value for each of the first, then of the second */
    json_t *notes;                 /* sentences on how the table was read */
    bool names_files;              /* a unit keeps the name of a file */
    bool is_wholly_checked;

    struct grid grid;
    struct table_units *table; /* or NULL */
    struct table_choices choices;
    const char *labels[COMMAND_MAX_WORDS + 1], *ignored[COMMAND_MAX_WORDS + 1];
    struct unit_columns places;
    json_t *table_values; /* of the latest row that was read */
    int64_t rows_read;
};

/* What can be checked with no app. */
bool lineup_check_flags(const struct arguments *arguments, struct error *err);
bool lineup_read(const struct app *app, const struct arguments *arguments, struct lineup *lineup,
                 struct error *err);
/* Checks each row of the table, and finds its files. Of a sweep it checks the two ends, or if
 * `is_thorough` and that is quick, all. The server checks the rest. */
bool lineup_check(struct lineup *lineup, bool is_thorough, struct error *err);
/* The values of the unit at `index`, counting from 0. It is quick only if indexes rise. The caller
 * releases the row, which is NULL on failure. */
bool lineup_row(struct lineup *lineup, int64_t index, json_t **row, struct error *err);
/* The same, and makes and checks the unit. */
bool lineup_unit(struct lineup *lineup, int64_t index, json_t **row, struct unit *unit,
                 struct error *err);
/* Of all the inputs, once they are checked. */
int64_t lineup_file_bytes(const struct lineup *lineup);
void lineup_free(struct lineup *lineup);
