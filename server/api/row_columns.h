/* The columns that a batch's results have when they are laid flat. Nothing here does I/O. */
#pragma once

#include "common/app.h"

#define COLUMNS_MOST_CHOSEN 1024

enum column_kind {
    COLUMN_UNIT,
    COLUMN_PARAM,
    COLUMN_INPUT, /* its file's name */
    COLUMN_LABEL,
    COLUMN_RESULT,
    /* Only in the feed: */
    COLUMN_EVENT,
    COLUMN_CURSOR,
    COLUMN_REASON,
};

struct column {
    const char *name;
    enum column_kind kind;
    enum scalar type; /* unless it is text */
    int place;        /* among the app's parameters, buffers or outputs */
    size_t offset;    /* within a result */
};

/* Start from {0}. Each function adds to it, in memory that its arena holds. */
struct columns {
    struct column *items;
    int count;
    unsigned kinds; /* a bit for each that it has */
};

bool column_is_text(const struct column *column);

/* `labels` is a list of names. `named` has a bit for each input that gets a column. */
void columns_of_app(struct columns *all, struct arena *arena, const struct app *app,
                    const json_t *labels, uint64_t named);
/* Takes a name as people type it. The error suggests one. */
bool columns_find(const struct columns *all, const char *name, const struct column **column,
                  struct error *err);
/* How much of `text` is a name, if one of `ends` or its own end comes after that. A label's name
 * may hold any of those itself. */
size_t columns_name_size(const struct columns *all, const char *text, const char *ends);
/* `list` has commas between its names. */
bool columns_choose(struct columns *chosen, struct arena *arena, const struct columns *all,
                    const char *list, struct error *err);
/* Those of `inner`, after the feed's event and cursor, and before its reason. */
void columns_of_feed(struct columns *feed, struct arena *arena, const struct columns *inner);
/* As the JSON form describes it. */
void column_add_description(struct text *out, const struct column *column);
