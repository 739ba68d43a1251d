/* The outputs of one run on this machine, and comparing two as the server would. */
#pragma once

#include "common/compare.h"
#include "common/file.h"
#include "common/outputs.h"

struct outcome {
    struct path prefix; /* a large output's path is this and its buffer's name */
    struct text packed; /* see outputs_pack */
};

/* For the output at that place in app->outputs. The difference's text is empty if they agree. */
bool outcome_compare(const struct app *app, int place, const struct outcome *a,
                     const struct outcome *b, struct difference *difference, struct error *err);
