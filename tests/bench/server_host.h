/* A host that finishes each task at once: what it says in a sync, and what it makes of the reply.
 * It knows only the app in server_app/, and does no networking. */
#pragma once

#include <stdio.h>

#include "common/json.h"

struct finished_task {
    int64_t id, unit;
    char batch[NAME_BYTES];
};

struct host {
    int64_t id; /* its token follows from this */
    int64_t number, generation;
    json_t *reports; /* for its next sync, or NULL */
    struct finished_task *tasks;
    int task_count;
    bool has_worked, may_find_more;
};

struct host_habits {
    int64_t wrong_unit; /* every host gives the same wrong answer for this one */
    FILE *ledger;       /* gets "BATCH UNIT" for each report that the server has accepted */
};

struct word host_token(const struct host *host);
/* The body of its next sync, which the caller frees. */
char *host_ask(struct host *host, int64_t want_tasks);
/* Adds to *accepted. Fails if a report was refused, or was not answered. */
bool host_hear(struct host *host, const struct host_habits *habits, const json_t *reply,
               int64_t *accepted, struct error *err);
void host_free(struct host *host);
