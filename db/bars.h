/* Devices that the operator has barred, and recalls of the work of those and of caught ones. */
#pragma once

#include "db/tasks.h"

/* Those devices that fit every member that is not 0 or empty. */
struct suspects {
    char model[NAME_BYTES]; /* in any case */
    int driver;
    int64_t host_id, account_id, device_id;
    bool only_unproven; /* their tasks that were leased before they were proven */
};

struct bar_row {
    int64_t id;
    struct suspects suspects; /* by the first four only */
    char reason[MESSAGE_BYTES / 2];
    int64_t created_ms;
};

/* Sets the row's id. */
bool db_bar_add(struct db *db, struct bar_row *bar, struct error *err);
/* Ends its recall too. */
bool db_bar_remove(struct db *db, int64_t id, struct error *err);
/* Oldest first. The caller frees *bars. */
bool db_bars(struct db *db, struct bar_row **bars, int *count, struct error *err);

struct recall_row {
    int64_t id;
    struct suspects suspects;
    int64_t done, last; /* ids of tasks */
    int64_t bar_id;     /* or 0, after a catch */
};

bool db_recall_add(struct db *db, const struct recall_row *recall, struct error *err);
/* The next after `id`, going round. Its id is 0 if there is none. */
bool db_recall_next(struct db *db, int64_t id, struct recall_row *recall, struct error *err);
/* Saves how far it has come, or removes it if it is done. */
bool db_recall_advance(struct db *db, const struct recall_row *recall, struct error *err);
/* The id that is `count` tasks on from the recall's `done`, or its `last`. */
bool db_recall_stretch(struct db *db, const struct recall_row *recall, int64_t count,
                       int64_t *end_id, struct error *err);
/* The first task of a suspect after `done` and up to `end_id` that counts or yet might, or 0. */
bool db_recall_find(struct db *db, const struct recall_row *recall, int64_t end_id,
                    int64_t *task_id, struct error *err);
