#include "db/hosts.h"

#include "db/query.h"

#define SELECT_CARD                                                                                \
    "SELECT host.id, account_id, host.name, account.name, version, joined_ms, seen_ms, "           \
    "lease_end_clock IS NOT NULL, is_referee "
#define AND_ACCOUNT "CROSS JOIN account ON account.id = account_id "

static const char *choose_query(int64_t account_id, bool on_probation)
{
    if (on_probation)
        return SELECT_CARD "FROM device INDEXED BY device_on_probation CROSS JOIN host ON host.id "
                           "= host_id " AND_ACCOUNT "WHERE probation_left > 0 AND host_id > ?1 "
                           "AND ?2 IN (0, account_id) ORDER BY host_id";
    return account_id ? SELECT_CARD "FROM host " AND_ACCOUNT
                                    "WHERE host.id > ?1 AND account_id = ?2 ORDER BY host.id"
                      : SELECT_CARD "FROM host " AND_ACCOUNT
                                    "WHERE host.id > ?1 AND ?2 = 0 ORDER BY host.id";
}

bool db_host_after(struct db *db, int64_t id, int64_t account_id, bool on_probation,
                   struct host_card *host, struct error *err)
{
    struct rows rows =
        query(db, choose_query(account_id, on_probation), WITH(INT(id), INT(account_id)));

    *host = (struct host_card){0};
    if (rows_next(&rows)) {
        host->row.id = rows_int(&rows);
        host->row.origin.account_id = rows_int(&rows);
        rows_copy_text(&rows, host->name, sizeof host->name);
        rows_copy_text(&rows, host->account, sizeof host->account);
        rows_copy_text(&rows, host->version, sizeof host->version);
        host->joined_ms = rows_int(&rows);
        host->seen_ms = rows_int(&rows);
        host->is_online = rows_int(&rows);
        host->is_referee = rows_int(&rows);
    }
    return rows_end(&rows, err);
}

#define FITS_SUSPECTS                                                                              \
    "(?1 = '' OR model = ?1 COLLATE NOCASE) AND ?2 IN (0, driver) AND ?3 IN (0, host_id) AND ?4 "  \
    "IN (0, account_id)"

static bool count_suspects(struct db *db, const char *sql, const struct suspects *suspects,
                           int64_t *count, struct error *err)
{
    return query_int(db, sql,
                     WITH(TEXT(suspects->model), INT(suspects->driver), INT(suspects->host_id),
                          INT(suspects->account_id)),
                     count, err);
}

bool db_devices_count_suspects(struct db *db, const struct suspects *suspects, int64_t *count,
                               struct error *err)
{
    return count_suspects(
        db, "SELECT count(*) FROM device CROSS JOIN host ON host.id = host_id WHERE " FITS_SUSPECTS,
        suspects, count, err);
}

bool db_tasks_count_suspects(struct db *db, const struct suspects *suspects, int64_t *count,
                             struct error *err)
{
    return count_suspects(db, "SELECT count(*) FROM task WHERE state = 'agreed' AND " FITS_SUSPECTS,
                          suspects, count, err);
}
