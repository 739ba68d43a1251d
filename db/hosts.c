#include "db/hosts.h"

#include "db/query.h"

#define SELECT_CARD                                                                                \
    "SELECT host.id, account_id, host.name, account.name, version, joined_ms, seen_ms, "           \
    "is_online, is_referee, is_revoked, "                                                          \
    "(SELECT count(*) FROM task WHERE task.host_id = host.id AND state = 'leased') "
#define THAT_FITS                                                                                  \
    " CROSS JOIN account ON account.id = account_id WHERE ?2 IN (0, account_id) AND "              \
    "?3 IN (-1, is_online) AND is_referee >= ?4 AND "                                              \
    "(?5 IS NULL OR host.name = ?5 COLLATE NOCASE) AND "
#define BY_INDEX(index, terms)                                                                     \
    SELECT_CARD "FROM host " index THAT_FITS terms " AND host.id > ?1 ORDER BY host.id"

/* Each checks the whole filter. They differ in the index, which is the narrowest that serves. */
static const char *choose_query(const struct host_filter *filter)
{
    if (filter->is_on_probation)
        return SELECT_CARD "FROM device INDEXED BY device_on_probation CROSS JOIN host ON "
                           "host.id = host_id" THAT_FITS
                           "probation_left > 0 AND host_id > ?1 ORDER BY host_id";
    if (filter->is_referee)
        return BY_INDEX("INDEXED BY host_referee", "is_referee");
    if (filter->name)
        return BY_INDEX("INDEXED BY host_by_name", "host.name = ?5 COLLATE NOCASE");
    if (filter->account_id && filter->asks_online)
        return BY_INDEX("INDEXED BY host_of_account_by_presence",
                        "account_id = ?2 AND is_online = ?3");
    if (filter->account_id)
        return BY_INDEX("INDEXED BY host_by_account", "account_id = ?2");
    return filter->asks_online ? BY_INDEX("INDEXED BY host_by_presence", "is_online = ?3")
                               : BY_INDEX("NOT INDEXED", "true");
}

bool db_host_after(struct db *db, int64_t id, const struct host_filter *filter,
                   struct host_card *host, struct error *err)
{
    struct rows rows = query(db, choose_query(filter),
                             WITH(INT(id), INT(filter->account_id),
                                  INT(filter->asks_online ? filter->is_online : -1),
                                  INT(filter->is_referee), TEXT(filter->name)));

    *host = (struct host_card){0};
    if (rows_next(&rows)) {
        host->row.id = rows_int(&rows);
        host->row.origin.account_id = rows_int(&rows);
        rows_copy_text(&rows, host->name, sizeof host->name);
        rows_copy_text(&rows, host->account, sizeof host->account);
        rows_copy_text(&rows, host->version, sizeof host->version);
        host->joined_ms = rows_int(&rows);
        host->seen_ms = rows_int(&rows);
        host->row.is_online = rows_int(&rows);
        host->is_referee = rows_int(&rows);
        host->row.is_revoked = rows_int(&rows);
        host->leased_count = rows_int(&rows);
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
