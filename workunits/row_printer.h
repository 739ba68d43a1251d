/* Puts a listing's rows on stdout: as they were sent, or for a person as a table. */
#pragma once

#include "workunits/columns.h"
#include "workunits/listing.h"

/* Fill in the first part, and end with row_printer_finish. */
struct row_printer {
    bool as_table;        /* which takes CSV */
    bool outlives_reader; /* otherwise printing fails once the pipe's reader has left */
    struct progress *bar;
    int64_t unit_count; /* to show how far the rows have come; or 0 */

    struct columns *table;
    bool reader_has_left;
};

/* A listing's `take`. In a table, an event that is not a result is told in a sentence. */
bool row_printer_take(void *printer, const struct listing *listing, struct error *err);
bool row_printer_flush(struct row_printer *printer, struct error *err);
/* Notices a reader that has left, though there is nothing to print. Returns whether to go on. */
bool row_printer_is_wanted(struct row_printer *printer);
void row_printer_finish(struct row_printer *printer);
/* Whether a bar would be drawn across what another program makes of the rows. */
bool row_printer_feeds_screen(void);
