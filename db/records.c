#include "db/records.h"

#include "db/query.h"

bool db_record_get(struct db *db, int64_t device_id, struct record *record, struct error *err)
{
    struct rows rows = query(
        db,
        "SELECT device.agreed_count, device.credit, allowance, streak, dropped_count, fault_count, "
        "caught_count, probation_left, rest_clock, device.first_stamp, is_referee, account.id, "
        "confirmed_count, account.credit, passed_up, account.first_stamp, is_caught, "
        "account.agreed_count FROM device CROSS JOIN host ON "
        "host.id = host_id CROSS JOIN account ON account.id = account_id WHERE device.id = ?",
        WITH(INT(device_id)));

    if (rows_next(&rows)) {
        record->agreed_count = rows_int(&rows);
        record->credit = rows_int(&rows);
        record->allowance = (int)rows_int(&rows);
        record->streak = rows_int(&rows);
        record->dropped_count = rows_int(&rows);
        record->fault_count = rows_int(&rows);
        record->caught_count = rows_int(&rows);
        record->probation_left = rows_int(&rows);
        record->rest_clock = rows_int(&rows);
        record->first_stamp = rows_int(&rows);
        record->is_referee = rows_int(&rows);
        record->account.id = rows_int(&rows);
        record->account.confirmed_count = rows_int(&rows);
        record->account.credit = rows_int(&rows);
        record->account.passed_up = rows_real(&rows);
        record->account.first_stamp = rows_int(&rows);
        record->account.is_caught = rows_int(&rows);
        record->account.agreed_count = rows_int(&rows);
    }
    return rows_end_found(&rows, "device", err);
}

bool db_record_save(struct db *db, int64_t device_id, const struct record *record,
                    struct error *err)
{
    return query_change_one(
               db,
               "UPDATE OR FAIL device SET agreed_count = ?2, credit = ?3, allowance = ?4, "
               "streak = ?5, dropped_count = ?6, fault_count = ?7, caught_count = ?8, "
               "probation_left = ?9, rest_clock = ?10, first_stamp = ?11 WHERE id = ?1",
               WITH(INT(device_id), INT(record->agreed_count), INT(record->credit),
                    INT(record->allowance), INT(record->streak), INT(record->dropped_count),
                    INT(record->fault_count), INT(record->caught_count),
                    INT(record->probation_left), INT(record->rest_clock), INT(record->first_stamp)),
               err) &&
           query_change_one(db,
                            "UPDATE OR FAIL account SET confirmed_count = ?2, credit = ?3, "
                            "passed_up = ?4, first_stamp = ?5, is_caught = ?6, "
                            "agreed_count = ?7 WHERE id = ?1",
                            WITH(INT(record->account.id), INT(record->account.confirmed_count),
                                 INT(record->account.credit), REAL(record->account.passed_up),
                                 INT(record->account.first_stamp), INT(record->account.is_caught),
                                 INT(record->account.agreed_count)),
                            err);
}

bool db_record_has_sibling(struct db *db, int64_t device_id, int64_t account_id, bool *has_sibling,
                           struct error *err)
{
    return query_exists(db,
                        "SELECT 1 FROM host CROSS JOIN device ON host_id = host.id "
                        "WHERE account_id = ? AND device.id != ?",
                        WITH(INT(account_id), INT(device_id)), has_sibling, err);
}
