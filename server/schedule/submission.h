/* A submission fills a hidden batch in pieces, and one row then opens it: so it is all or nothing,
 * and the writer is never held for long. Sending a piece or the opening again changes nothing. */
#pragma once

#include "server/schedule/schedule.h"

/* A hidden batch is deleted once it has had no piece for this long. */
#define SUBMISSION_PATIENCE_MS INT64_C(86400000)

/* Units that have been checked, off the writer's thread. */
struct piece {
    int64_t batch_id, first_number;
    struct checked_unit {
        const char *spec;
        int64_t memory_bytes;
        struct file_ref *inputs;
        int input_count;
    } * units;
    int unit_count;
    struct arena arena;
};

/* Reads {"first": N, "units": [...]}. The caller frees the piece's arena whatever happens. */
bool submission_check_piece(const struct app *app, const json_t *json, struct piece *piece,
                            struct error *err);

/* Takes the row's name, account, bundle and quorum, and sets its id. */
bool submission_begin(struct schedule *schedule, struct batch_row *batch, struct error *err);
bool submission_add(struct schedule *schedule, const struct piece *piece, struct error *err);
bool submission_open(struct schedule *schedule, int64_t batch_id, int64_t unit_count,
                     struct error *err);
/* Deletes a little of a submission that has been abandoned, if there is one. */
bool submission_sweep(struct schedule *schedule, struct error *err);
