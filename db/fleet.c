#include "db/fleet.h"

#include "db/query.h"

#define HOST_COLUMNS                                                                               \
    "host.id, account_id, network, sync_number, bundle_formats, is_online, is_revoked"
#define DEVICE_COLUMNS "uuid, kind, model, machine, arch, driver, memory_bytes"
#define SELECT_ONLINE(index)                                                                       \
    "SELECT " HOST_COLUMNS ", " DEVICE_COLUMNS                                                     \
    ", max(rest_clock - (SELECT now_clock FROM project), 0), "                                     \
    "probation_left > 0 AND caught_count > 0 OR "                                                  \
    "(SELECT is_caught FROM account WHERE account.id = account_id) "                               \
    "FROM host INDEXED BY " index " CROSS JOIN device ON host_id = host.id "                       \
    "WHERE lease_end_clock IS NOT NULL AND is_online = 1 AND is_present "

bool db_host_add(struct db *db, int64_t account_id, const char *name, int64_t wall_ms, int64_t *id,
                 struct error *err)
{
    return query_insert(db, "INSERT INTO host (account_id, name, joined_ms) VALUES (?, ?, ?)",
                        WITH(INT(account_id), TEXT(name), INT(wall_ms)), id, err);
}

static void read_host(struct rows *rows, struct host_row *host)
{
    host->id = rows_int(rows);
    host->origin.account_id = rows_int(rows);
    rows_copy_text(rows, host->origin.network, sizeof host->origin.network);
    host->sync_number = rows_int(rows);
    host->bundle_formats = (uint32_t)rows_int(rows);
    host->is_online = rows_int(rows);
    host->is_revoked = rows_int(rows);
}

bool db_host_get(struct db *db, int64_t id, struct host_row *host, struct error *err)
{
    struct rows rows = query(db, "SELECT " HOST_COLUMNS " FROM host WHERE id = ?", WITH(INT(id)));

    if (rows_next(&rows))
        read_host(&rows, host);
    return rows_end_found(&rows, "host", err);
}

bool db_host_name(struct db *db, int64_t id, char name[NAME_BYTES], struct error *err)
{
    struct rows rows = query(db, "SELECT name FROM host WHERE id = ?", WITH(INT(id)));

    if (rows_next(&rows))
        rows_copy_text(&rows, name, NAME_BYTES);
    return rows_end_found(&rows, "host", err);
}

bool db_host_synced(struct db *db, const struct host_row *host, const char *version,
                    int64_t wall_ms, int64_t lease_end_clock, struct error *err)
{
    return query_change_one(
        db,
        "UPDATE OR FAIL host SET sync_number = ?2, network = ?3, bundle_formats = ?4, "
        "version = ?5, seen_ms = ?6, lease_end_clock = ?7 WHERE id = ?1 AND sync_number <= ?2",
        WITH(INT(host->id), INT(host->sync_number), TEXT(host->origin.network),
             INT(host->bundle_formats), TEXT(version), INT(wall_ms), INT(lease_end_clock)),
        err);
}

bool db_host_set_online(struct db *db, int64_t id, bool is_online, struct error *err)
{
    return query_change_one(db, "UPDATE host SET is_online = ?2 WHERE id = ?1",
                            WITH(INT(id), INT(is_online)), err);
}

bool db_host_set_referee(struct db *db, int64_t id, bool is_referee, struct error *err)
{
    return query_change_one(db, "UPDATE host SET is_referee = ?2 WHERE id = ?1",
                            WITH(INT(id), INT(is_referee)), err);
}

bool db_host_overdue(struct db *db, int64_t now_clock, int64_t *id, struct error *err)
{
    return query_int(db, "SELECT id FROM host WHERE lease_end_clock <= ? LIMIT 1",
                     WITH(INT(now_clock)), id, err);
}

bool db_host_go_offline(struct db *db, int64_t id, struct error *err)
{
    return query_change_one(db,
                            "UPDATE host SET lease_end_clock = NULL, is_online = 0 WHERE id = ?",
                            WITH(INT(id)), err);
}

static void read_device(struct rows *rows, struct device *device)
{
    rows_copy_text(rows, device->id, sizeof device->id);
    device->kind = rows_choice(rows, device_kind_names);
    rows_copy_text(rows, device->model, sizeof device->model);
    rows_copy_text(rows, device->machine, sizeof device->machine);
    device->arch = (int)rows_int(rows);
    device->driver = (int)rows_int(rows);
    device->memory_bytes = rows_int(rows);
}

bool db_devices_of_host(struct db *db, int64_t host_id,
                        struct device_row devices[HOST_MAX_KNOWN_DEVICES], int *count,
                        struct error *err)
{
    struct rows rows =
        query(db, "SELECT id, is_present, " DEVICE_COLUMNS " FROM device WHERE host_id = ?",
              WITH(INT(host_id)));

    for (*count = 0; *count < HOST_MAX_KNOWN_DEVICES && rows_next(&rows); ++*count) {
        devices[*count].id = rows_int(&rows);
        devices[*count].is_present = rows_int(&rows);
        read_device(&rows, &devices[*count].device);
    }
    return rows_end(&rows, err);
}

#define DEVICE_VALUES(row)                                                                         \
    INT((row)->is_present), TEXT((row)->device.id), TEXT(device_kind_names[(row)->device.kind]),   \
        TEXT((row)->device.model), TEXT((row)->device.machine), INT((row)->device.arch),           \
        INT((row)->device.driver), INT((row)->device.memory_bytes)

bool db_device_add(struct db *db, int64_t host_id, struct device_row *row, int64_t stamp,
                   struct error *err)
{
    return query_insert(db,
                        "INSERT INTO device (host_id, is_present, " DEVICE_COLUMNS
                        ", first_stamp) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                        WITH(INT(host_id), DEVICE_VALUES(row), INT(stamp)), &row->id, err) &&
           query_run(db,
                     "UPDATE account SET first_stamp = ?2 WHERE first_stamp IS NULL AND "
                     "id = (SELECT account_id FROM host WHERE id = ?1)",
                     WITH(INT(host_id), INT(stamp)), err);
}

bool db_device_save(struct db *db, int64_t host_id, const struct device_row *row, struct error *err)
{
    return query_change_one(
        db,
        "UPDATE device SET is_present = ?2, kind = ?4, model = ?5, machine = ?6, arch = ?7, "
        "driver = ?8, memory_bytes = ?9 WHERE host_id = ?1 AND uuid = ?3",
        WITH(INT(host_id), DEVICE_VALUES(row)), err);
}

static bool visit_devices(struct rows rows, device_visitor *visit, void *context, struct error *err)
{
    struct sighting sighting;

    while (rows_next(&rows)) {
        read_host(&rows, &sighting.host);
        read_device(&rows, &sighting.device);
        sighting.rest_left_ms = rows_int(&rows);
        sighting.is_doubted = rows_int(&rows);
        visit(context, &sighting);
    }
    return rows_end(&rows, err);
}

bool db_devices_online(struct db *db, int64_t most, device_visitor *visit, void *context,
                       struct error *err)
{
    return visit_devices(query(db,
                               SELECT_ONLINE("host_online") "ORDER BY lease_end_clock DESC LIMIT ?",
                               WITH(INT(most))),
                         visit, context, err);
}

bool db_devices_online_after(struct db *db, int64_t *host_id, int64_t count, device_visitor *visit,
                             void *context, struct error *err)
{
    const int64_t after = *host_id;
    bool has_more;

    if (!query_exists(db, "SELECT 1 FROM host WHERE id > ?", WITH(INT(after + count)), &has_more,
                      err) ||
        !visit_devices(query(db,
                             SELECT_ONLINE("host_by_presence") "AND host.id > ? AND host.id <= ?",
                             WITH(INT(after), INT(after + count))),
                       visit, context, err))
        return false;
    *host_id = has_more ? after + count : 0;
    return true;
}

bool db_devices_online_of(struct db *db, int64_t account_id, int64_t most, device_visitor *visit,
                          void *context, struct error *err)
{
    return visit_devices(
        query(db,
              SELECT_ONLINE(
                  "host_of_account_by_presence") "AND account_id = ? ORDER BY host.id DESC LIMIT ?",
              WITH(INT(account_id), INT(most))),
        visit, context, err);
}
