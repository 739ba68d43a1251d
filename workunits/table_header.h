/* What each column of a table of units is for, going by its name. */
#pragma once

#include "common/label.h"
#include "workunits/grid.h"
#include "workunits/table_sheet.h"

/* What the user said. Each list ends with NULL. */
struct table_choices {
    const char *const *labels, *const *ignored;
    unsigned decimal_mark; /* or 0 */
    const char *encoding;  /* or NULL */
};

enum column_use {
    USE_NONE, /* it has no name, so it must have no values */
    USE_PARAM,
    USE_INPUT,
    USE_LABEL,
    USE_PASSED_OVER,
};

struct table_header {
    const struct app *app;
    const struct table_choices *choices;
    const char *names[APP_MAX_PARAMS + APP_MAX_BUFFERS + 1];   /* parameters, inputs, and NULL */
    const char *missing[APP_MAX_PARAMS + APP_MAX_BUFFERS + 1]; /* those that nothing gives */
    struct table_column {
        enum column_use use;
        int index; /* of its parameter, buffer or label */
    } columns[TABLE_MAX_COLUMNS];
    int count;
    json_t *label_names;
    struct text passed_over; /* as a list to show: those that the user did not ask for */
    bool has_strangers;      /* among those, one that might have been meant as a label */
    bool is_results;         /* it is what "lull results" wrote */
};

/* The caller calls table_header_free. */
void table_header_start(const struct app *app, const struct table_choices *choices,
                        struct table_header *header);
/* What the app or a flag makes of a name, before anything is guessed. */
enum column_use table_header_use(const struct table_header *header, const char *name);
/* A csv_scorer, whose context is a table_header. */
int table_header_score(void *context, const struct table_row *row, bool is_comment);
/* `grid` has what the flags give. `has_values` says of each column whether it has a cell that a
 * parameter might take. */
bool table_header_read(struct table_header *header, const struct sheet *sheet,
                       const struct grid *grid, const bool *has_values, struct error *err);
/* Adds "; APP takes ..." to a message, and returns false. */
bool table_header_append_names(const struct table_header *header, struct error *err);
void table_header_free(struct table_header *header);
