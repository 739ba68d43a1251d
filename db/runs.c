#include "db/runs.h"

#include "db/query.h"

bool db_hosts_named(struct db *db, const char *name, int64_t account_id,
                    struct named_host hosts[HOSTS_MOST_NAMED], int *count, struct error *err)
{
    /* With max(), SQLite takes the other columns from the row that has it. */
    struct rows rows = query(db,
                             "SELECT host.id, account_id, host.name, account.name, "
                             "max(coalesce(seen_ms, joined_ms)) FROM host "
                             "CROSS JOIN account ON account.id = account_id "
                             "WHERE host.name = ?1 COLLATE NOCASE AND ?2 IN (0, account_id) "
                             "GROUP BY account_id",
                             WITH(TEXT(name), INT(account_id)));

    for (*count = 0; *count < HOSTS_MOST_NAMED && rows_next(&rows); ++*count) {
        hosts[*count].id = rows_int(&rows);
        hosts[*count].account_id = rows_int(&rows);
        rows_copy_text(&rows, hosts[*count].name, NAME_BYTES);
        rows_copy_text(&rows, hosts[*count].account, NAME_BYTES);
    }
    return rows_end(&rows, err);
}

bool db_run_before(struct db *db, int64_t wall_ms, int64_t *batch_id, struct error *err)
{
    return query_int(db,
                     "SELECT id FROM batch INDEXED BY batch_run_by_age "
                     "WHERE is_run AND opened_ms IS NOT NULL AND opened_ms < ? ORDER BY opened_ms",
                     WITH(INT(wall_ms)), batch_id, err);
}

bool db_bundle_note_run(struct db *db, int64_t bundle_id, int64_t wall_ms, struct error *err)
{
    return query_change_one(db, "UPDATE bundle SET run_ms = ?2 WHERE id = ?1",
                            WITH(INT(bundle_id), INT(wall_ms)), err);
}

bool db_bundle_delete_unused(struct db *db, int64_t wall_ms, int64_t *bundle_id, struct error *err)
{
    return query_int(db,
                     "SELECT id FROM bundle INDEXED BY bundle_run_by_age WHERE run_ms < ? AND "
                     "NOT EXISTS (SELECT 1 FROM batch WHERE bundle_id = bundle.id)",
                     WITH(INT(wall_ms)), bundle_id, err) &&
           (!*bundle_id ||
            (query_run(db, "DELETE FROM bundle_file WHERE bundle_id = ?", WITH(INT(*bundle_id)),
                       err) &&
             query_change_one(db, "DELETE FROM bundle WHERE id = ?", WITH(INT(*bundle_id)), err)));
}
