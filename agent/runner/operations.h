/* The steps of a plan that touch the device: kernel, fill, copy and symbol. */
#pragma once

#include "agent/runner/backend.h"

/* A unit as its steps see it. */
struct workspace {
    const struct backend *backend;
    struct stream *stream;
    const struct manifest *manifest;
    uint64_t addresses[APP_MAX_BUFFERS]; /* as the swaps so far have left them */
    struct expr_values values;
    bool backend_failed;
};

/* A launch sets *threads to how much of a GPU it could fill. */
bool operation_run(struct workspace *space, const struct step *step, double *threads,
                   struct error *err);
/* Evaluates an expression that may have been left out, in which case *number stays as it is. */
bool operation_number(const struct workspace *space, const struct expr *expr, const char *what,
                      wide_int least, wide_int greatest, wide_int *number, struct error *err);
/* Passes on the outcome of a call to the back end, and remembers a failure. */
bool operation_checked(struct workspace *space, bool succeeded);
