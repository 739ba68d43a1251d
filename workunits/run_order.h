/* From the command line of `lull run` to an app.json, and from a .cu file to its executable. */
#pragma once

#include "common/command.h"
#include "common/file.h"
#include "common/program.h"

struct run_file {
    struct word name;  /* in the app */
    const char *path;  /* on this machine */
    const char *place; /* in the program's folder */
};

/* Start from {0}, and call run_order_free whatever happens. */
struct run_order {
    struct run_file inputs[PROGRAM_MAX_INPUTS], outputs[PROGRAM_MAX_OUTPUTS];
    int input_count, output_count;
    json_t *app;         /* for bundle_build_program */
    struct path scratch; /* where it was compiled, or empty */
};

bool run_order_read(const struct arguments *arguments, struct run_order *order, struct error *err);
/* If the program is a .cu file, compiles it for those devices, and has the app name the result. */
bool run_order_compile(const struct arguments *arguments, const json_t *devices,
                       struct run_order *order, struct error *err);
void run_order_free(struct run_order *order);
