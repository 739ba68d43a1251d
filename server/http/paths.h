/* Patterns for a URL's path, in which each * is one part. */
#pragma once

#include <stdbool.h>

#define ROUTE_MAX_PARTS 4
#define ROUTE_PART_BYTES 80

/* `parts` gets what each * matched. */
bool path_matches(const char *pattern, const char *path,
                  char parts[ROUTE_MAX_PARTS][ROUTE_PART_BYTES]);
