/* Some units of a submission, checked against their app. That is done off the writer's thread. */
#pragma once

#include "common/unit.h"

/* Start from {batch_id}, and call piece_free whatever happens. */
struct piece {
    int64_t batch_id, first_number;
    struct checked_unit {
        size_t spec_offset;
        int64_t memory_bytes;
        /* Of its number and its spec. A submission's is the sum of its units'. */
        uint64_t fingerprint;
    } * units;
    int unit_count;
    struct text specs;       /* each ends with a NUL */
    struct file_ref *inputs; /* `input_count` for each unit */
    int input_count;
    json_t *label_names; /* a list of all that its units have */
};

/* Reads {"first": N, "units": [...]}, or {"first": N, "columns": [...], "rows": [...]} with
 * perhaps "label_columns". */
bool piece_read(const struct app *app, const json_t *json, struct piece *piece, struct error *err);
void piece_free(struct piece *piece);
