#include "db/audit.h"

#include "db/query.h"

bool db_audit_begin(struct db *db, struct audit_row *entry, struct error *err)
{
    return query_insert(db,
                        "INSERT INTO audit (at_ms, account, role, token, address, action) "
                        "VALUES (?, ?, ?, ?, ?, ?)",
                        WITH(INT(entry->at_ms), TEXT(entry->account), TEXT(entry->role),
                             TEXT(entry->token), TEXT(entry->address), TEXT(entry->action)),
                        &entry->id, err);
}

bool db_audit_end(struct db *db, const struct audit_row *entry, struct error *err)
{
    return query_change_one(db, "UPDATE audit SET status = ?2, detail = ?3 WHERE id = ?1",
                            WITH(INT(entry->id), INT_OR_NULL(entry->status), TEXT(entry->detail)),
                            err);
}

bool db_audit_before(struct db *db, int64_t id, struct audit_row *entry, struct error *err)
{
    struct rows rows = query(db,
                             "SELECT id, at_ms, account, role, token, address, action, status, "
                             "detail FROM audit WHERE id < ? ORDER BY id DESC",
                             WITH(INT(id)));

    if (rows_next(&rows)) {
        entry->id = rows_int(&rows);
        entry->at_ms = rows_int(&rows);
        rows_copy_text(&rows, entry->account, sizeof entry->account);
        rows_copy_text(&rows, entry->role, sizeof entry->role);
        rows_copy_text(&rows, entry->token, sizeof entry->token);
        rows_copy_text(&rows, entry->address, sizeof entry->address);
        rows_copy_text(&rows, entry->action, sizeof entry->action);
        entry->status = (int)rows_int(&rows);
        rows_copy_text(&rows, entry->detail, sizeof entry->detail);
    }
    return rows_end_found(&rows, "entry", err);
}
