/* A submission fills a hidden batch in pieces, and one row then opens it: so it is all or nothing,
 * and the writer is never held for long. Sending a piece, the opening or the whole submission again
 * changes nothing. */
#pragma once

#include "server/schedule/piece.h"
#include "server/schedule/schedule.h"

/* A hidden batch is deleted once it has had no piece for this long. */
#define SUBMISSION_PATIENCE_MS INT64_C(86400000)

/* Takes what db_batch_add does, and sets the row's id. Its unit_count is how many will come, or 0:
 * that lets a submission that cannot match be refused at once. */
bool submission_begin(struct schedule *schedule, struct batch_row *batch, struct error *err);
/* filling.c */
bool submission_add(struct schedule *schedule, const struct piece *piece, struct error *err);

struct opening {
    int64_t submission_id, unit_count;
    /* submission_open sets these: where the units are, and whether they were there before. */
    int64_t batch_id, first_number;
    bool is_repeat;
};

bool submission_open(struct schedule *schedule, struct opening *opening, struct error *err);
/* Begins to delete a submission that has been left, and sets *has_more, if there is one. */
bool submission_sweep(struct schedule *schedule, bool *has_more, struct error *err);
