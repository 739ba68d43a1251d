/* One sync of one host, as the parts of schedule_sync share it. */
#pragma once

#include "server/schedule/schedule.h"

struct visit {
    struct schedule *schedule;
    const struct sync_request *request;
    struct sync_reply *reply;
    struct host_row host;
    struct batch_row batch; /* the latest that was looked up: its counts and state go stale */
    const struct manifest *manifest; /* its bundle's */
    struct device_row devices[HOST_MAX_KNOWN_DEVICES];
    int held_counts[HOST_MAX_KNOWN_DEVICES]; /* each device's leased tasks */
    int device_count, held_count;
};

/* Records a report, and says what became of it. */
bool visit_take_report(struct visit *visit, const struct report *report,
                       struct report_answer *answer, struct error *err);
/* Leases what one device asks for, as far as there is work for it. `place` is its row's. */
bool visit_lease(struct visit *visit, const struct device_request *wish, int place,
                 struct error *err);
/* Adds a task that is leased to the reply. */
bool visit_offer(struct visit *visit, const struct task_row *task, const struct unit_row *unit,
                 int place, struct error *err);
/* Sets visit->batch and visit->manifest to those of a unit. */
bool visit_find_batch(struct visit *visit, int64_t unit_id, struct error *err);
