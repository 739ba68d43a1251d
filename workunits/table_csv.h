/* A table whose cells have a separator between them: its lines, their cells, and its header. */
#pragma once

#include "workunits/table_row.h"
#include "workunits/table_text.h"

#define CSV_ROW_MAX_BYTES (16 * MIB)
#define CSV_MAX_CELLS 131072
#define CSV_HEADER_LINES 200 /* the header is among this many, empty ones aside */

#define SEPARATOR_NONE '\0'
#define SEPARATOR_BLANKS ' ' /* any run of spaces and tabs */

struct csv_place {
    int64_t offset, line;
};

struct table_csv {
    FILE *file;
    char *line; /* the latest, without its end; NULL at the table's end */
    struct csv_place next;
    struct table_row row;
    char *buffer;
    size_t capacity;
    struct csv_parser *parser;
};

struct csv_header {
    int64_t line; /* 0 if there is none */
    char separator;
    int title_count; /* the lines of text above it */
};

#define CSV_SURE_SCORE 4 /* for each name that is surely a column's */

/* How well a line's cells would serve as the header: 0 for not at all. */
typedef int csv_scorer(void *context, const struct table_row *row, bool is_comment);

/* The caller calls table_csv_close whatever happens, and keeps the text open until then. */
bool table_csv_open(const struct table_text *text, struct table_csv *csv, struct error *err);
void table_csv_close(struct table_csv *csv);
bool table_csv_next_line(struct table_csv *csv, struct error *err);
bool table_csv_go_to(struct table_csv *csv, struct csv_place place, struct error *err);
/* Splits one line into csv->row. Returns false if its quotes do not allow that. */
bool table_csv_try_split(struct table_csv *csv, const char *line, char separator);
/* Splits the latest line, and as many more as a quoted cell runs over. */
bool table_csv_split(struct table_csv *csv, char separator, struct error *err);
/* Finds the best line and separator. It leaves the header in csv->row and the reader below it, or
 * else the reader at the start. */
bool table_csv_find_header(struct table_csv *csv, csv_scorer *score, void *context,
                           struct csv_header *header, struct error *err);
