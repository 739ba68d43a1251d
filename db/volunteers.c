#include "db/volunteers.h"

#include "db/query.h"

#define IS_BARRED                                                                                  \
    "id IN (SELECT account_id FROM bar WHERE account_id IS NOT NULL AND "                          \
    "coalesce(model, driver, host_id) IS NULL)"

bool db_contribution_add(struct db *db, const struct contribution *contribution, struct error *err)
{
    const int64_t account_id = contribution->account_id, batch_id = contribution->batch_id;

    return query_run(db,
                     "INSERT OR FAIL INTO contribution VALUES (?1, ?2, ?3) "
                     "ON CONFLICT DO UPDATE SET agreed_count = agreed_count + ?3",
                     WITH(INT(account_id), INT(batch_id), INT(contribution->agreed_count)), err) &&
           (contribution->agreed_count > 0 ||
            query_run(db,
                      "DELETE FROM contribution WHERE account_id = ? AND batch_id = ? AND "
                      "agreed_count <= 0",
                      WITH(INT(account_id), INT(batch_id)), err));
}

static void read_score(struct rows *rows, struct score *score)
{
    score->account_id = rows_int(rows);
    score->credit = rows_int(rows);
    score->agreed_count = rows_int(rows);
}

bool db_scores(struct db *db, struct score **scores, int *count, struct error *err)
{
    struct rows rows = query(
        db, "SELECT id, credit, agreed_count FROM account WHERE credit > 0 AND NOT " IS_BARRED,
        NULL);

    *scores = NULL;
    for (*count = 0; rows_next(&rows); ++*count) {
        *scores = memory_grow(*scores, *count, sizeof **scores);
        read_score(&rows, &(*scores)[*count]);
    }
    return rows_end(&rows, err);
}

bool db_volunteer_get(struct db *db, int64_t account_id, struct volunteer_row *volunteer,
                      struct error *err)
{
    struct rows rows = query(db,
                             "SELECT id, credit, agreed_count, name, created_ms, " IS_BARRED
                             " FROM account WHERE id = ?1 AND "
                             "EXISTS (SELECT 1 FROM host WHERE account_id = ?1)",
                             WITH(INT(account_id)));

    if (rows_next(&rows)) {
        read_score(&rows, &volunteer->score);
        rows_copy_text(&rows, volunteer->name, sizeof volunteer->name);
        volunteer->created_ms = rows_int(&rows);
        volunteer->is_barred = rows_int(&rows);
    }
    return rows_end_found(&rows, "volunteer", err);
}

bool db_volunteer_devices(struct db *db, int64_t account_id, struct volunteer_device *devices,
                          int most, int *count, bool *has_more, struct error *err)
{
    const struct bound *values = WITH(INT(account_id), INT(most));

    if (!query_exists(db, "SELECT 1 FROM host WHERE account_id = ? LIMIT 1 OFFSET ?", values,
                      has_more, err))
        return false;
    struct rows rows =
        query(db,
              "SELECT device.id, credit, agreed_count, kind, model, is_online AND is_present "
              "FROM (SELECT id, is_online FROM host INDEXED BY host_of_account_by_presence "
              "WHERE account_id = ? ORDER BY is_online DESC, id DESC LIMIT ?) AS latest "
              "CROSS JOIN device ON host_id = latest.id WHERE is_present OR agreed_count > 0 "
              "ORDER BY 6 DESC, credit DESC, device.id",
              values);

    for (*count = 0; *count < most && rows_next(&rows); ++*count) {
        struct volunteer_device *device = &devices[*count];

        device->id = rows_int(&rows);
        device->credit = rows_int(&rows);
        device->agreed_count = rows_int(&rows);
        device->kind = rows_choice(&rows, device_kind_names);
        rows_copy_text(&rows, device->model, sizeof device->model);
        device->is_online = rows_int(&rows);
    }
    *has_more |= rows_next(&rows);
    return rows_end(&rows, err);
}

bool db_volunteer_batches(struct db *db, int64_t account_id, struct contribution *contributions,
                          int most, int *count, struct error *err)
{
    struct rows rows =
        query(db,
              "SELECT batch_id, agreed_count FROM (SELECT batch_id, agreed_count FROM contribution "
              "WHERE account_id = ? ORDER BY batch_id DESC LIMIT 1000) CROSS JOIN batch ON "
              "batch.id = batch_id WHERE is_public AND opened_ms IS NOT NULL "
              "ORDER BY batch_id DESC",
              WITH(INT(account_id)));

    for (*count = 0; *count < most && rows_next(&rows); ++*count) {
        contributions[*count].account_id = account_id;
        contributions[*count].batch_id = rows_int(&rows);
        contributions[*count].agreed_count = rows_int(&rows);
    }
    return rows_end(&rows, err);
}
