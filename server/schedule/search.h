/* One device's search for work in one lane: begun units before fresh ones. */
#pragma once

#include "server/schedule/visit.h"

struct search {
    struct visit *visit;
    const struct device_request *wish;
    const struct record *record;
    int place;
    int64_t want_ms;
    int want_tasks, passed_over, left_to_other_models;
    bool is_for_run; /* and not for an ordinary batch */
};

bool search_wants_more(const struct search *search);
/* Leases what it can from the lane of the visit's docket. */
bool search_lane(struct search *search, struct error *err);
/* Leases the unit in hand, for which the device was drawn. */
bool search_take_summoned(struct search *search, struct error *err);
