/* What a batch's results and its feed share: the query's columns and conditions, and the making of
 * rows. A listing is made in slices, each with a short transaction of its own. So it takes constant
 * memory, and a slow client holds back neither other readers nor the write-ahead log. */
#pragma once

#include "server/api/api.h"
#include "server/api/row.h"
#include "server/api/row_filter.h"
#include "server/http/stream.h"

enum format {
    FORMAT_NDJSON,
    FORMAT_CSV,
    FORMAT_JSON,
};

/* One call's work. */
struct slice {
    struct listing *listing;
    struct db *db;
    struct text *chunk;
    int looks_left;
};

struct listing {
    struct batch_row batch; /* as it was when asked for: last_seq bounds the listing */
    enum format format;
    struct arena arena;
    struct columns all, shown; /* none are shown in a full row of NDJSON */
    struct filter filter;
    struct row_form form;
    struct cells cells;
    struct event_row event;
    int64_t limit, row_count;
    bool has_begun, has_ended;
};

/* The keys of a route's query. Each list ends with NULL. */
struct listing_keys {
    const char *const *all;
    const char *const *formats; /* in the order of enum format */
    /* The first release passed over unknown keys, so it takes one of these to have them refused. */
    const char *const *strict;
};

/* The request's state must begin with a zeroed listing. This finds the batch, and reads `format`,
 * `limit`, `columns` and `where`. */
bool listing_begin(struct request *request, const struct listing_keys *keys, bool is_feed,
                   struct db **db, struct error *err);
/* Frees a state that begins with a listing. */
void listing_free(void *state);
bool listing_reply(struct request *request, const struct listing_keys *keys,
                   stream_producer *produce, struct error *err);

/* Runs `fill` in one transaction. It goes on while the slice has room, and sets `has_ended` at the
 * last row. With no chunk, it may only look. */
typedef bool slice_filler(struct slice *slice, struct error *err);
bool listing_slice(struct request *request, struct text *chunk, slice_filler *fill,
                   struct error *err);
bool slice_has_room(const struct slice *slice);
/* These two take the listing's `event`, and come in this order. */
bool slice_look(struct slice *slice, bool *passes, struct error *err);
bool slice_add_row(struct slice *slice, struct error *err);
