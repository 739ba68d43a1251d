/* A table with named columns, in any format, whose rows can be gone through many times. */
#pragma once

#include "workunits/table_csv.h"
#include "workunits/table_json.h"

#define SHEET_MAX_BYTES (4 * GIB)

struct sheet {
    const struct table_row *names; /* JSON's are all known only after its last row */
    const struct table_row *row;   /* the latest */
    int64_t comment_count;         /* so far */
    int64_t empty_count;           /* so far: rows that have cells, and nothing in them */
    struct table_text text;
    bool is_json;
    struct table_json json;
    struct table_csv csv;
    struct csv_header header;
    struct table_row header_row;
    struct csv_place first_row;
};

/* The path "-" is stdin. If no line scores as the header, this fails with ERR_USAGE. The
 * caller calls sheet_close whatever happens. */
bool sheet_open(const char *path, const char *encoding, csv_scorer *score, void *context,
                struct sheet *sheet, struct error *err);
/* Passes over empty rows and comments. */
bool sheet_next(struct sheet *sheet, bool *has_row, struct error *err);
/* Only once the last row has been read. */
bool sheet_rewind(struct sheet *sheet, struct error *err);
/* `column` counts from 0, or is -1. */
struct word sheet_row_place(const struct sheet *sheet, int column);
/* These put a place before a message, and return false. */
bool sheet_blame_row(const struct sheet *sheet, int column, struct error *err);
bool sheet_blame_header(const struct sheet *sheet, int column, struct error *err);
void sheet_close(struct sheet *sheet);
