/* A unit's outcome, as a row of NDJSON or CSV. */
#pragma once

#include "common/manifest.h"
#include "db/feed.h"

bool row_add_json(struct text *out, struct db *db, const struct batch_row *batch,
                  const struct manifest *manifest, const struct event_row *event, bool for_feed,
                  struct error *err);
/* `has_names` gives each input a column, for its file's name. */
void row_add_csv_header(struct text *out, const struct app *app, bool has_names);
bool row_add_csv(struct text *out, const struct app *app, const struct event_row *event,
                 bool has_names, struct error *err);
/* What a feed's reader gives back, to go on after this event. */
struct word row_cursor(const struct event_row *event);
