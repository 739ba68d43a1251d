#include "db/totals.h"

#include "db/query.h"

bool db_totals_get(struct db *db, struct totals *totals, struct error *err)
{
    struct rows rows =
        query(db,
              "SELECT volunteers, hosts_online, hosts, devices_online, devices, valid_count, "
              "credit, (SELECT sum(unit_count - valid_count - failed_count) FROM batch "
              "INDEXED BY batch_by_state WHERE state IN ('running', 'paused', 'held')) "
              "FROM project",
              NULL);

    if (rows_next(&rows)) {
        totals->volunteers = rows_int(&rows);
        totals->hosts.online = rows_int(&rows);
        totals->hosts.registered = rows_int(&rows);
        totals->devices.online = rows_int(&rows);
        totals->devices.registered = rows_int(&rows);
        totals->valid_count = rows_int(&rows);
        totals->credit = rows_int(&rows);
        totals->open_count = rows_int(&rows);
    }
    return rows_end_found(&rows, "project", err);
}

bool db_totals_add(struct db *db, int64_t valid_count, int64_t credit, struct error *err)
{
    return query_change_one(db,
                            "UPDATE OR FAIL project SET valid_count = valid_count + ?, "
                            "credit = credit + ? WHERE id = 1",
                            WITH(INT(valid_count), INT(credit)), err);
}

bool db_models(struct db *db, struct model_row *models, int most, int *count, struct error *err)
{
    struct rows rows = query(db,
                             "SELECT kind, name, devices_online, devices FROM model INDEXED BY "
                             "model_by_use ORDER BY devices_online DESC, devices DESC",
                             NULL);

    for (*count = 0; *count < most && rows_next(&rows); ++*count) {
        struct model_row *model = &models[*count];

        model->kind = rows_choice(&rows, device_kind_names);
        rows_copy_text(&rows, model->name, sizeof model->name);
        model->devices.online = rows_int(&rows);
        model->devices.registered = rows_int(&rows);
    }
    return rows_end(&rows, err);
}
