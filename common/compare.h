/* Whether two reports of a buffer agree. Exact means equal bits; padding is never looked at. */
#pragma once

#include "common/record.h"

/* Compares `count` elements, of which the first is number `first` in its buffer (or -1 for a
 * lone record). Where they differ, `difference` gets the first place and both values. */
bool compare_elements(const struct field *element, const unsigned char *a, const unsigned char *b,
                      int64_t first, int64_t count, struct text *difference);
