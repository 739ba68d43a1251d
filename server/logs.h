/* The latest output of the runs that are going on, and the requests that wait for more. It is kept
 * in memory alone: the whole output comes with the report, so losing this loses nothing. Any thread
 * may call these. */
#pragma once

#include "common/log_piece.h"

#define LOGS_MOST_RUNS 128
#define LOGS_WINDOW_BYTES (512 * KIB) /* of each stream of a run */
#define LOGS_MOST_WAITERS 4           /* on one run */
#define LOGS_WAIT_MS 2000
#define LOGS_KEPT_MS 60000 /* after the last piece or request */

struct logs;

struct log_waiter {
    void (*release)(void *context);
    void *context;
    int64_t until_ms;
};

struct logs *logs_new(void);
void logs_free(struct logs *logs);
bool logs_are_empty(struct logs *logs);

void logs_add(struct logs *logs, int64_t batch_id, const struct log_piece *piece, int64_t now_ms);
/* Something else has happened to the batch, if it is a run that is being followed. */
void logs_note_change(struct logs *logs, int64_t batch_id);

/* Gives what comes after the offsets in `seen`, or from the start if that is of another attempt.
 * The task is 0 if nothing has come. Returns a version, which every change alters. */
int64_t logs_read(struct logs *logs, int64_t batch_id, const struct log_piece *seen,
                  struct arena *arena, struct log_piece *piece, int64_t now_ms);
/* Releases the waiter exactly once: when the version is another, or at its time. */
void logs_await(struct logs *logs, int64_t batch_id, int64_t version, struct log_waiter waiter);
/* With INT64_MAX, it releases everyone, and from then on nobody waits. */
void logs_pass_time(struct logs *logs, int64_t now_ms);
