/* A unit's outcome in full, with its provenance, as a row of NDJSON. It is written straight out as
 * text: building it as a tree first would cost several times as much. */
#pragma once

#include "common/manifest.h"
#include "db/feed.h"

/* What all of a batch's rows share. */
struct row_form {
    const struct batch_row *batch;
    const struct app *app;
    bool for_feed;
    const char *comparison;
    struct text bundle, tolerance; /* as members of "validation" */
};

void row_form_start(struct row_form *form, const struct batch_row *batch,
                    const struct manifest *manifest, bool for_feed);
void row_form_free(struct row_form *form);
bool row_add_json(struct text *out, struct db *db, const struct row_form *form,
                  const struct event_row *event, struct error *err);
/* What a feed's reader gives back, to go on after this event. */
struct word row_cursor(const struct event_row *event);
