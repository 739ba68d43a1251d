/* Labels: the submitter's own text, which comes back with a unit's result and never goes to a host.
 * These are the rules that the submitter and the server both apply. */
#pragma once

#include "common/app.h"

#define LABELS_KEY "labels"
#define LABELS_MOST 32
#define LABEL_NAME_MAX_BYTES 127
#define LABEL_MAX_BYTES 1024

/* `names` is a list. Each must be one line of text, and the name of no other column of results. */
bool label_check_names(const struct app *app, const json_t *names, struct error *err);
/* The place of `name` in such a list, or -1. */
int label_find(const json_t *names, const char *name);
/* A label's text as it is stored: tabs and line feeds stay, and other controls become spaces. */
bool label_from_text(const char *name, const char *text, json_t **label, struct error *err);
/* Whether a column may be the feed's own of that name, which gives way to a label's by taking
 * "feed." before it. */
bool label_is_feed_column(const char *column, const char *name);
