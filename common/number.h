/* A cell's number as people write it: 1,000,000 or 1 000 000, 2,5 or 2.5, 1e9, TRUE. A cell such as
 * 1,234 has two readings, and is read only if the rest of its table leaves one. */
#pragma once

#include "common/value.h"

enum {
    MARK_POINT = 1,
    MARK_COMMA = 2,
};

/* What is known of how a table writes its numbers. */
struct number_style {
    unsigned told;    /* the decimal mark that the user named, or 0 */
    unsigned shown;   /* those that its cells show: see number_shows */
    unsigned assumed; /* where they show none: the mark of the cells that have been read */
    char separator;   /* between its cells */
    bool is_lenient;  /* with no sign of decimal commas, a point is always a decimal point */
};

/* What a column takes. */
struct number_range {
    enum scalar type;
    struct value least, greatest;
};

enum number_verdict {
    NUMBER_GOOD,
    NUMBER_UNFIT,     /* not a number, or not in the range */
    NUMBER_AMBIGUOUS, /* it has two readings */
    NUMBER_ROUNDED,   /* an integer that another program seems to have rounded */
};

struct number {
    enum number_verdict verdict;
    char plain[128]; /* as value_parse reads it */
    struct value value;
};

bool number_is_written(const char *cell);
/* 1 for a word such as TRUE or yes, 0 for its opposite, and otherwise -1. */
int number_truth(const char *cell);
/* The decimal mark that a cell can only have been written with, or 0. */
unsigned number_shows(const char *cell);
/* `is_typed` is for a number of JSON's, whose point can mean nothing else. */
void number_read(const char *cell, bool is_typed, const struct number_range *range,
                 struct number_style *style, struct number *number);
/* Ends a message that begins `NAME is "CELL"`, for NUMBER_AMBIGUOUS and NUMBER_ROUNDED. */
void number_explain(const char *cell, enum number_verdict verdict, struct error *err);
