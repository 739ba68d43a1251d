/* Kernels' real parameters, as kernels/include/lull_signature.h leaves them in compiled code. */
#pragma once

#include "common/app.h"

/* Finds each kernel's signature in an object file, checks the plan's buffers against the pointers
 * that they go to, and sets kernels[NAME].params as the manifest has them. */
bool signatures_read(const struct app *app, const char *object_path, json_t *kernels,
                     struct error *err);
