/* The layouts of the structs that the plan passes by value, and of the variables that it names. As
 * with signatures, the compiler is made to leave them in its output. */
#pragma once

#include "common/app.h"

/* Adds declarations with `qualifier`, which use lull_signature.h, to the source of a build. */
void layouts_add(struct text *source, const struct app *app, const char *qualifier);
/* Finds them in an object file, checks the plan against them, and completes the manifest's
 * `kernels`, which have their "params" by now, and `symbols`. */
bool layouts_read(const struct app *app, const struct text *object, json_t *kernels,
                  json_t *symbols, struct error *err);
