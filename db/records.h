/* How each device has done, with what its host and its account add to that. */
#pragma once

#include "db/db.h"

struct record {
    int64_t agreed_count; /* its reports that stand in results */
    int64_t credit;
    int allowance; /* how many tasks it may hold */
    int64_t streak, dropped_count, fault_count, caught_count, probation_left;
    int64_t rest_clock, first_stamp;
    bool is_referee; /* its host; db_record_save leaves this alone */
    struct {
        int64_t id, agreed_count, confirmed_count, credit, first_stamp;
        bool is_caught; /* and not established since */
        double passed_up;
    } account;
};

bool db_record_get(struct db *db, int64_t device_id, struct record *record, struct error *err);
bool db_record_save(struct db *db, int64_t device_id, const struct record *record,
                    struct error *err);
bool db_record_has_sibling(struct db *db, int64_t device_id, int64_t account_id, bool *has_sibling,
                           struct error *err);
