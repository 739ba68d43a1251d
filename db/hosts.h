/* Hosts, as an operator looks them up. */
#pragma once

#include "db/bars.h"

struct host_card {
    struct host_row row;
    char name[NAME_BYTES], account[NAME_BYTES], version[NAME_BYTES];
    int64_t joined_ms, seen_ms, leased_count;
    bool is_referee;
};

/* {0} lets every host through. */
struct host_filter {
    int64_t account_id;
    const char *name; /* in any case */
    bool asks_online, is_online;
    bool is_on_probation; /* one of its devices */
    bool is_referee;
};

/* The first host after `id` that fits. Its id is 0 if there is none. */
bool db_host_after(struct db *db, int64_t id, const struct host_filter *filter,
                   struct host_card *host, struct error *err);
/* How many devices fit as they last described themselves. This reads them all. */
bool db_devices_count_suspects(struct db *db, const struct suspects *suspects, int64_t *count,
                               struct error *err);
/* How many agreed reports they have made. This reads every task. */
bool db_tasks_count_suspects(struct db *db, const struct suspects *suspects, int64_t *count,
                             struct error *err);
