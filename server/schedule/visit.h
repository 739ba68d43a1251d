/* One sync of one host, as the parts of schedule_sync share it. */
#pragma once

#include "server/schedule/docket.h"

struct visit {
    struct schedule *schedule;
    const struct sync_request *request;
    struct sync_reply *reply;
    struct host_row host;
    struct docket docket; /* the unit in hand */
    int device_count, held_count;
    bool is_summoned; /* the device that was admitted last */
    /* Each device's leased tasks. */
    struct load {
        int count;
        int64_t estimate_ms;
    } loads[HOST_MAX_KNOWN_DEVICES];
    struct device_row devices[HOST_MAX_KNOWN_DEVICES]; /* last, since only those in use are set */
};

/* Records a report, and says what became of it. */
bool visit_take_report(struct visit *visit, const struct report *report,
                       struct report_answer *answer, struct error *err);
/* Keeps a device's place in the roster, and tells its host where it stands. `place` is its row's.
 * `may_work` says that it asks for work, and is neither barred nor resting. */
bool visit_admit_device(struct visit *visit, const struct device_request *wish, int place,
                        const struct record *record, bool *may_work, struct error *err);
/* Leases what one device asks for, as far as there is work for it. `is_hungry` says that it had
 * room for work and found none. */
bool visit_lease(struct visit *visit, const struct device_request *wish, int place,
                 const struct record *record, bool *is_hungry, struct error *err);
/* Leases one run, if there is one for the device. Call it after visit_admit_device. */
bool visit_lease_run(struct visit *visit, const struct device_request *wish, int place,
                     const struct record *record, struct error *err);
/* Adds a task of the unit in hand to the reply. */
void visit_offer(struct visit *visit, const struct task_row *task, int place);
void visit_count_held(struct visit *visit, const struct task_row *task, int place);
/* Whether the host may have a task of the unit in hand, as its tasks were last read. */
bool visit_is_admitted(const struct visit *visit, const struct origin *origin);
