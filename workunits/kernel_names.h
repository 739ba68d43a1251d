/* A slip in a kernel's name draws a page of errors from a compiler. This finds it and says so. */
#pragma once

#include "common/app.h"

/* Fails if the plan names a kernel that is nowhere in the sources. `declaration` is app.json. */
bool kernel_names_check(const char *app_folder, const json_t *declaration, const struct app *app,
                        struct error *err);
