/* Reads a batch's results or its feed, a whole row at a time, in constant memory. When the
 * connection breaks it goes on after the last row, so that none is lost, repeated or cut. */
#pragma once

#include <stdio.h>

#include "workunits/session.h"

#define LISTING_ROW_MAX_BYTES (4 * MIB)

/* Strings one after another, each with a NUL after it. */
struct cells {
    struct text text;
    int count;
};

/* Fill in the first part, and end with listing_close. */
struct listing {
    struct session *session;
    const char *batch;
    const char *query; /* more of it, as "&event=failed"; or NULL */
    bool is_feed, is_csv;
    int wait_seconds;     /* for the feed's next event */
    int64_t most_rows;    /* in one reading, or 0 */
    struct progress *bar; /* cleared before a message */
    bool (*take)(void *context, const struct listing *listing, struct error *err);
    void *context;

    /* What `take` looks at. A CSV's header comes once, before any row. */
    struct text row; /* as it was sent, with its line break */
    struct cells cells, header;
    bool is_header;
    int64_t row_count; /* in all readings so far, with this one */

    struct text last_row;
    struct cells last_cells;
};

/* Reads what there is, after what earlier readings took. */
bool listing_read(struct listing *listing, struct error *err);
void listing_close(struct listing *listing);

/* Of the row at hand, in either format. "" if it has no such field. Of NDJSON this is slow. */
void listing_add_field(const struct listing *listing, const char *name, struct text *value);
/* 0 if the row does not say. */
int64_t listing_unit(const struct listing *listing);
/* Shows on the listing's bar how far along a batch of so many units it is. */
void listing_show_progress(const struct listing *listing, int64_t unit_count);

/* Reads into a file, for work on the rows that would keep the server waiting too long. `name` is
 * for errors. With a `unit_count`, it shows its progress. */
bool listing_save(struct listing *listing, FILE *file, const char *name, int64_t unit_count,
                  struct error *err);
typedef bool row_visitor(void *context, const json_t *row, struct error *err);
/* Goes through such a file of NDJSON, from its start. */
bool listing_each_saved(FILE *file, row_visitor *visit, void *context, struct error *err);
