/* A first app.json for a source: each kernel launched once, with a parameter for each number that
 * it takes and a buffer for each pointer. */
#pragma once

#include "common/json.h"

/* `scan` is source_scan's. Gives the app's "params", "buffers" and "plan", and adds to `notes` a
 * line for each thing that its author must decide. */
json_t *app_draft(const json_t *scan, struct text *notes);
/* With a line for each parameter, buffer and step, as people write it. */
void app_draft_add_text(struct text *text, const json_t *app);
