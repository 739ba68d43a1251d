/* Finds what a source has that an app.json must name. */
#pragma once

#include "workunits/source_types.h"

#define SCAN_MAX_KERNELS 64

/* Gives {"kernels": [KERNEL], "constants": {NAME: TYPE}}, with types as source_types.h has them.
 * The constants are the variables that the host sets, and __constant__ ones with no value. A kernel
 * has "name" and "params" ({NAME: TYPE}), and where they apply "launch" (what the source has
 * between <<< and >>>), "guessed" (its template's arguments are), "misguessed" (and cannot be
 * right) and "shared" (it uses dynamic shared memory). Kernels come in the order of their first
 * launches. */
json_t *source_scan(const struct tokens *tokens);
