/* A whole number for a setting or a flag, as people type it: 1,000,000, 1e6, 5m, 1,5 GB or 50%. */
#pragma once

#include "common/number.h"

/* A number that stands alone, with no table around it to show its decimal mark. */
void quantity_read_number(const char *text, enum scalar type, struct number *number);
/* The end of `name`, such as "seconds" or "megabytes", gives the unit of *number, and so which
 * others the text may be in. Nothing is rounded. */
bool quantity_parse(const char *name, const char *text, int64_t least, int64_t greatest,
                    int64_t *number, struct error *err);
