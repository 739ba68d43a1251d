/* One row of a table, as text, whatever the table's format. Start from {0}. */
#pragma once

#include <stdio.h>

#include "common/text.h"

struct table_row {
    struct text bytes; /* each cell's, and a NUL */
    struct table_cell {
        size_t start;
        bool is_typed; /* a number of JSON's, whose point can mean nothing else */
    } * cells;
    int count, capacity;
    int filled_count; /* up to the last cell that is not empty */
    int64_t line;     /* where it begins */
};

/* Leaves out the blanks around it, no-break spaces too. */
void table_row_add(struct table_row *row, const char *bytes, size_t size, bool is_typed);
/* "" past the row's end. */
const char *table_row_cell(const struct table_row *row, int place);
/* These keep rows in a private file, and set errno if they fail. A row comes back with no empty
 * cells at its end. */
bool table_row_write(const struct table_row *row, FILE *file);
bool table_row_read(struct table_row *row, FILE *file, bool *has_row);
void table_row_clear(struct table_row *row);
void table_row_free(struct table_row *row);
