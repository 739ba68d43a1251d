/* Conditions on a row's columns, as `where` gives them. Nothing here does I/O. */
#pragma once

#include "server/api/row_cells.h"

#define FILTER_MOST_CONDITIONS 16

struct condition {
    const struct column *column;
    unsigned orders;  /* a bit for each way that a cell may compare: below, equal, above, neither */
    const char *text; /* NULL if it compares numbers */
    const char *unquoted; /* the text within its quotes, if it has any: that is equal too */
    struct value number;  /* for a column of integers, rounded down, */
    bool has_fraction;    /* and whether that lost anything */
};

/* Start from {0}. A row must meet every condition. */
struct filter {
    struct condition conditions[FILTER_MOST_CONDITIONS];
    int count;
    unsigned kinds; /* a bit for each kind of column that it reads */
};

/* Takes NAME OP VALUE. */
bool filter_add(struct filter *filter, struct arena *arena, const struct columns *all,
                const char *text, struct error *err);
/* Its kinds of column must have been read. */
bool filter_passes(const struct filter *filter, const struct cells *cells);
/* Narrows a range of units' numbers to those that can pass, so that the rest need no look. */
void filter_narrow(const struct filter *filter, int64_t *after, int64_t *last);
