/* A unit's outcome laid flat: a number or a text for each column. Nothing here does I/O. */
#pragma once

#include "common/outputs.h"
#include "db/feed.h"
#include "server/api/row_columns.h"

/* Start from {.app = ...}, and end with cells_free. It serves for one row after another. */
struct cells {
    const struct app *app;
    const struct event_row *event;
    unsigned kinds; /* a bit for each kind of column that has been read */
    struct value params[APP_MAX_PARAMS];
    struct output outputs[APP_MAX_OUTPUTS];
    json_t *spec;
    struct arena arena;
    struct word cursor;
};

/* The event must last until the next call. */
void cells_begin(struct cells *cells, const struct event_row *event);
/* Reads only what those kinds of column need, and only once. */
bool cells_read(struct cells *cells, unsigned kinds, struct error *err);
void cells_free(struct cells *cells);

/* For columns that have been read. They give false or NULL where the row has nothing. */
bool cells_number(const struct cells *cells, const struct column *column, struct value *value);
const char *cells_text(const struct cells *cells, const struct column *column);

void cells_add_csv_header(struct text *out, const struct columns *columns);
void cells_add_csv(struct text *out, const struct cells *cells, const struct columns *columns);
/* An object if `has_keys`, and otherwise a list. */
void cells_add_json(struct text *out, const struct cells *cells, const struct columns *columns,
                    bool has_keys);
