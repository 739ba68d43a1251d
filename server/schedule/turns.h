/* Whose turn it is. The submitter who has had the least device time of late comes first. Among one
 * submitter's batches the highest priority does, and then again the one that has had the least: so
 * a new batch passes a large one at once. This does no I/O. */
#pragma once

#include "server/schedule/board.h"

/* Counts device time against a batch and its submitter. A negative time corrects an estimate. */
void turns_charge(struct batch *batch, int64_t device_ms);
/* Lets old charges fade. */
void turns_pass_time(struct board *board, int64_t now_clock);

/* Batches in the order of their turns. Start from {0}, and free `batches`. */
struct turns {
    struct batch **batches;
    int count;
};

void turns_add(struct turns *turns, struct batch *batch);
/* NULL if there is none left. */
struct batch *turns_take(struct turns *turns);
