/* Some of a batch's units, by number: a bit each. */
#pragma once

#include "common/json.h"

/* Start from {0}. The holder frees `bits`. */
struct unit_set {
    unsigned char *bits;
};

/* Adds the unit that a row of NDJSON names, and gives its number. */
bool unit_set_add_row(struct unit_set *set, const json_t *row, int64_t *unit, struct error *err);
bool unit_set_has(const struct unit_set *set, int64_t unit);
