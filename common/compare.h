/* Whether two reports agree, and if not, where they differ and by how much. Exact means equal bits;
 * padding is never looked at. */
#pragma once

#include "common/record.h"

#define COMPARISON_MAX_FIELDS 32

/* Start from {0}; the holder frees `text`, which is empty if the two agree. */
struct difference {
    struct text text;
    bool is_near;            /* so small that rounding may explain it */
    struct tolerance needed; /* with this on the fields that differ, they would agree; or zeros */
};

/* What has been found so far, in a size that does not grow. Start from {0}, or {reals}. */
struct comparison {
    struct tolerance reals; /* if given, it replaces that of every real field */
    struct text first;
    int64_t differing_count;
    bool is_beyond_measure; /* a NaN, an infinity, or too many fields */
    struct spread {
        const struct field *field;
        double largest, magnitude;
        struct tolerance given, needed;
        bool is_far_past_tolerance;
    } spreads[COMPARISON_MAX_FIELDS];
    int spread_count;
};

/* Takes in `count` elements, of which the first is number `first` in its buffer (or -1 for a lone
 * record). */
void comparison_add(struct comparison *comparison, const struct field *element,
                    const unsigned char *a, const unsigned char *b, int64_t first, int64_t count);
/* Frees what it holds, replaces `difference`, and says whether they agree. */
bool comparison_end(struct comparison *comparison, struct difference *difference);
/* As app.json has it, such as "rtol": 2e-06. */
struct word tolerance_format(struct tolerance tolerance);
/* {"rtol", "atol"}, or NULL if it is not given. */
json_t *tolerance_to_json(struct tolerance tolerance);
bool tolerance_from_json(const json_t *json, struct tolerance *tolerance, struct error *err);
