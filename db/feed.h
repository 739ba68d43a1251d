/* What became of each unit, in the order that it happened. */
#pragma once

#include "db/batches.h"
#include "db/tasks.h"

enum event_kind {
    EVENT_VALID,
    EVENT_FAILED,
    EVENT_WITHDRAWN,
};

/* How a result was checked. These numbers are stored. */
enum method {
    METHOD_QUORUM,
    METHOD_ADAPTIVE, /* one proven device's word */
    METHOD_AUDIT,    /* a device that the server chose agreed too */
    METHOD_MAJORITY, /* it outweighed reports that differed */
    METHOD_REFEREE,  /* a referee's word did */
};

extern const char *const event_names[], *const method_names[];

/* Start from {0}, and end with db_event_free. */
struct event_row {
    int64_t seq, stamp, unit_id;
    enum event_kind kind;
    int64_t at_ms;
    struct text reason; /* why it failed, or was withdrawn */
    /* Only if it is valid: */
    int64_t task_id; /* whose outputs are the result */
    enum method method;
    int64_t agreed_ids[UNIT_MAX_LIVE_TASKS];
    int agreed_count;
    /* Only when read: */
    struct text spec, outputs;
};

/* The tasks behind a result, as their hosts described their devices. */
struct provenance {
    struct source {
        int64_t task_id, account_id, device_id;
        char model[NAME_BYTES];
        int arch, driver;
    } sources[UNIT_MAX_LIVE_TASKS];
    int source_count, disagreed_count;
};

/* A walk reads one event after another into `event`, with a single statement, and visits each. */
struct event_walk {
    struct event_row *event;
    bool (*visit)(void *context, bool *goes_on, struct error *err);
    void *context;
    bool was_stopped; /* by a visit, and not for lack of events */
};

bool db_event_add(struct db *db, const struct event_row *event, struct error *err);
/* These two set `seq` to 0 if there is no such event. */
bool db_event_after(struct db *db, int64_t batch_id, int64_t seq, bool only_failures,
                    struct event_row *event, struct error *err);
/* The result of the first valid unit of the same batch after `unit_id`. */
bool db_result_after(struct db *db, int64_t unit_id, struct event_row *event, struct error *err);
/* The events after `seq`, up to the last that `batch` knows of. */
bool db_events_walk(struct db *db, const struct batch_row *batch, int64_t seq, bool only_failures,
                    struct event_walk *walk, struct error *err);
/* The results of the valid units after `unit_id`, up to `last_id` of the same batch. */
bool db_results_walk(struct db *db, int64_t unit_id, int64_t last_id, struct event_walk *walk,
                     struct error *err);
/* The id of that event's unit, or 0. */
bool db_event_unit(struct db *db, int64_t batch_id, int64_t seq, int64_t *unit_id,
                   struct error *err);
/* The ids of the first and the last valid unit, or 0. */
bool db_results_range(struct db *db, int64_t batch_id, int64_t *first_id, int64_t *last_id,
                      struct error *err);
/* For a valid event, as it was then. */
bool db_event_provenance(struct db *db, const struct event_row *event,
                         struct provenance *provenance, struct error *err);
void db_event_free(struct event_row *event);
