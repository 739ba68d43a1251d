/* A batch as the server last described it: waiting for it, and judging whether it is whole. */
#pragma once

#include "common/manifest.h"
#include "workunits/session.h"

#define FAILURES_QUERY "&event=failed&current=true"

/* Start from {0}, and end with batch_view_close. */
struct batch_view {
    struct session session;
    const char *name;
    json_t *json;
    int64_t total, valid, failed; /* units */
    struct progress bar;
};

bool batch_view_open(const struct arguments *arguments, const char *name, struct batch_view *view,
                     struct error *err);
void batch_view_close(struct batch_view *view);
/* Asks again, through any short outage. */
bool batch_view_refresh(struct batch_view *view, struct error *err);
bool batch_view_is(const struct batch_view *view, const char *state);
/* Refuses `what` on a server from before filters and exports, which would ignore part of it. */
bool batch_view_check_server(const struct batch_view *view, const char *what, struct error *err);
/* Whether waiting is of any use. A batch that is held has met trouble, which a script should hear
 * of. */
bool batch_view_may_change(const struct batch_view *view);
void batch_view_show_progress(struct batch_view *view);
bool batch_view_await(struct batch_view *view, struct error *err);

/* Fails if what was read since the view may hold a result that has been withdrawn, or lack one. */
bool batch_view_check_none_withdrawn(struct batch_view *view, struct error *err);
/* Fails unless every unit is valid, saying how many are, and why the rest are not. */
bool batch_view_check_complete(const struct batch_view *view, struct error *err);
/* A file of the batch's bundle that is read whole, unchecked. */
bool batch_view_fetch_bundle_text(struct batch_view *view, const char *file, int64_t limit_bytes,
                                  struct text *text, struct error *err);
/* The manifest with the id that the batch names. Its signature is not checked. */
bool batch_view_fetch_manifest(struct batch_view *view, struct text *text,
                               struct manifest **manifest, struct error *err);
