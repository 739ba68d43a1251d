/* A batch's units and a unit's tasks, as people look through them. */
#pragma once

#include "db/batches.h"
#include "db/tasks.h"

/* How many units one call looks at, where no index holds only those that it wants. */
#define BROWSE_MOST_LOOKS 100000
#define BROWSE_MOST_TASKS 100

/* Those that are states have the values of enum unit_state. */
enum unit_filter {
    FILTER_OPEN,
    FILTER_VALID,
    FILTER_FAILED,
    FILTER_CANCELLED,
    FILTER_DISPUTED, /* valid, though a report differed */
    FILTER_NONE,
};

extern const char *const unit_filter_names[];

struct unit_page {
    enum unit_filter filter;
    int64_t after; /* a unit's number */
    int most;
    /* The rest is filled in. */
    int64_t *numbers; /* with room for `most` */
    int count;
    int64_t next; /* to go on after, or 0 at the end */
};

bool db_units_browse(struct db *db, const struct batch_row *batch, struct unit_page *page,
                     struct error *err);
/* Why a unit that has failed did so. */
bool db_unit_failure(struct db *db, int64_t unit_id, struct text *reason, struct error *err);

struct task_card {
    int64_t id, host_id, device_id, account_id;
    enum task_state state;
    char account[NAME_BYTES], model[NAME_BYTES], message[MESSAGE_BYTES];
    int64_t leased_ms, ended_ms, run_ms;
    bool has_outputs;
};

/* Oldest first. Of a unit that has had too many, it gives the reports and then the latest. */
bool db_task_cards(struct db *db, int64_t unit_id, struct task_card cards[BROWSE_MOST_TASKS],
                   int *count, struct error *err);
/* Leaves `difference` with no text if the two agree, or have not been compared. */
bool db_comparison_get(struct db *db, struct pair pair, struct difference *difference,
                       struct error *err);
