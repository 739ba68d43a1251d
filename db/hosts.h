/* Hosts, as an operator looks them up. */
#pragma once

#include "db/bars.h"

struct host_card {
    struct host_row row;
    char name[NAME_BYTES], account[NAME_BYTES], version[NAME_BYTES];
    int64_t joined_ms, seen_ms;
    bool is_online, is_referee;
};

/* The first host after `id`: of one account unless that is 0, and with a device on probation if
 * that is asked. Its id is 0 if there is none. */
bool db_host_after(struct db *db, int64_t id, int64_t account_id, bool on_probation,
                   struct host_card *host, struct error *err);
/* How many devices fit as they last described themselves. This reads them all. */
bool db_devices_count_suspects(struct db *db, const struct suspects *suspects, int64_t *count,
                               struct error *err);
/* How many agreed reports they have made. This reads every task. */
bool db_tasks_count_suspects(struct db *db, const struct suspects *suspects, int64_t *count,
                             struct error *err);
