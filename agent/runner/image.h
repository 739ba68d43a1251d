/* A checkpoint as it lies in one half of a store: the place, the change in the module's variables,
 * and then each saved buffer by its name, so the swaps need no record. The store is mapped a window
 * at a time, since a killed process gives up its GPU only after all of its mappings. */
#pragma once

#include <stdatomic.h>

#include "agent/runner/execution.h"
#include "agent/runner/variables.h"
#include "common/checkpoint.h"

/* What a checkpoint is taken of, or put back into. The stream is idle. */
struct image_subject {
    struct execution *run;
    const struct unit *unit;
    const struct variables *variables;
    struct store store;
    struct hash fingerprint; /* of the setup */
    int64_t most_slept_ms;   /* see clock_slept_ms: past this, no half is marked */
};

/* A checkpoint whose buffers have yet to be written. */
struct image_draft {
    struct store store;
    int half;
    struct checkpoint_mark mark;
    int64_t buffers_offset, most_slept_ms;
    struct extent buffers[APP_MAX_BUFFERS];
    int buffer_count;
};

/* Takes the half that is free, and writes all but the buffers. */
bool image_begin(const struct image_subject *subject, int64_t run_ms, struct image_draft *draft,
                 struct error *err);
/* Writes the buffers, and marks the half whole, unless *is_dropped comes first. */
bool image_complete(const struct image_draft *draft, const struct backend *backend,
                    struct stream *stream, const atomic_bool *is_dropped, struct error *err);

enum image_fate {
    IMAGE_NONE,
    IMAGE_RESTORED,
    IMAGE_UNFIT, /* it has been erased, and the buffers must be prepared again */
};

bool image_restore(const struct image_subject *subject, enum image_fate *fate, int64_t *run_ms,
                   struct error *err);
