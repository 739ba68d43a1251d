/* A first pass over a table of units: what its columns hold, and which rows may be no units. */
#pragma once

#include "workunits/table_header.h"

struct table_survey {
    int64_t row_count;
    int narrowest;                          /* the fewest cells in a row */
    unsigned char marks[TABLE_MAX_COLUMNS]; /* see number_shows */
    bool has_values[TABLE_MAX_COLUMNS];     /* a cell that a parameter might take */
    int64_t bare_count;                     /* rows that have labels, and no value */
    struct word first_bare;                 /* its place */
    struct error stray, totals;             /* objections to such rows, or else empty */
};

/* `survey` starts from {0}. */
bool table_survey_take(struct table_survey *survey, struct sheet *sheet,
                       const struct table_header *header, struct error *err);
/* Refuses a footnote or a row of totals, which would otherwise run as a unit. */
bool table_survey_check(const struct table_survey *survey, struct error *err);
