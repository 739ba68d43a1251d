/* A table in JSON, read a value at a time: a list of objects, an object on each line, or an object
 * of columns, as pandas writes by default. */
#pragma once

#include "workunits/json_cursor.h"
#include "workunits/table_row.h"
#include "workunits/table_text.h"

#define TABLE_MAX_COLUMNS 1024

struct table_json {
    enum {
        JSON_FORM_LIST,
        JSON_FORM_LINES,
        JSON_FORM_COLUMNS
    } form;
    struct json_cursor *cursors; /* one for each column, or else one in all */
    int cursor_count;
    json_t *places;                         /* of the columns, by name */
    struct table_row names;                 /* of the columns that have been met so far */
    int64_t first_lines[TABLE_MAX_COLUMNS]; /* where each was met */
    struct table_row row;
    int64_t row_count; /* so far */
    FILE *kept;        /* the rows' cells, since parsing takes most of the time */
    bool is_parsed;    /* so rows come from there */
    bool is_results;   /* its rows are those of "lull results" */
};

/* Whether a table begins as JSON does. */
bool table_is_json(const struct table_text *text);
/* The caller calls table_json_close whatever happens, and keeps the text open until then. */
bool table_json_open(const struct table_text *text, struct table_json *json, struct error *err);
bool table_json_next(struct table_json *json, bool *has_row, struct error *err);
/* Only once the last row has been read. */
bool table_json_rewind(struct table_json *json, struct error *err);
void table_json_close(struct table_json *json);
