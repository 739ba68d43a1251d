/* What a task produced: for each result and output buffer, its bytes if they are few, or else the
 * file that holds them. */
#pragma once

#include "common/unit.h"

struct output {
    int64_t size_bytes;
    const unsigned char *bytes; /* up to INLINE_MAX_BYTES; otherwise NULL */
    struct hash sha256;         /* otherwise */
};

/* Outputs are stored packed, in the order of app->outputs: each is its size in 8 bytes, then its
 * bytes or its hash. */
void outputs_pack(struct text *packed, const struct output *output);
/* The outputs point into `packed`. */
bool outputs_unpack(const struct app *app, const void *packed, size_t size,
                    struct output outputs[APP_MAX_OUTPUTS], struct error *err);

/* {"data": BASE64} or {"size", "sha256"}, as a report carries it. */
json_t *output_to_json(const struct output *output);
/* Packs a report's outputs, checking that they are exactly those of the unit. */
bool outputs_from_json(const struct app *app, const struct unit *unit, const json_t *json,
                       struct text *packed, struct error *err);
struct file_ref output_file_ref(const struct output *output);
/* The fields of the result buffers, in one object. */
json_t *outputs_result_json(const struct app *app, const struct output *outputs);
