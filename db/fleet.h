/* Hosts and their devices. */
#pragma once

#include "common/device.h"
#include "db/accounts.h"

#define NETWORK_BYTES 48
/* Over its life: cards get replaced. */
#define HOST_MAX_KNOWN_DEVICES 128

/* What makes two hosts independent of each other. */
struct origin {
    int64_t account_id;
    char network[NETWORK_BYTES];
};

struct host_row {
    int64_t id;
    struct origin origin;
    int64_t sync_number;
    uint32_t bundle_formats;
    bool is_online;
    bool is_revoked; /* its token */
};

struct device_row {
    int64_t id;
    struct device device;
    bool is_present;
};

bool db_host_add(struct db *db, int64_t account_id, const char *name, int64_t wall_ms, int64_t *id,
                 struct error *err);
bool db_host_get(struct db *db, int64_t id, struct host_row *host, struct error *err);
bool db_host_name(struct db *db, int64_t id, char name[NAME_BYTES], struct error *err);
bool db_host_synced(struct db *db, const struct host_row *host, const char *version,
                    int64_t wall_ms, int64_t lease_end_clock, struct error *err);
/* Its leases are not touched. */
bool db_host_set_online(struct db *db, int64_t id, bool is_online, struct error *err);
bool db_host_set_referee(struct db *db, int64_t id, bool is_referee, struct error *err);
/* A host whose leases have run out, or 0. */
bool db_host_overdue(struct db *db, int64_t now_clock, int64_t *id, struct error *err);
bool db_host_go_offline(struct db *db, int64_t id, struct error *err);

bool db_devices_of_host(struct db *db, int64_t host_id,
                        struct device_row devices[HOST_MAX_KNOWN_DEVICES], int *count,
                        struct error *err);
bool db_device_save(struct db *db, int64_t host_id, const struct device_row *device,
                    struct error *err);
/* Adds the device, and sets the row's id. Its tasks will all come after `stamp`. */
bool db_device_add(struct db *db, int64_t host_id, struct device_row *device, int64_t stamp,
                   struct error *err);

/* A device of a host that is online. */
struct sighting {
    struct host_row host;
    struct device device;
    int64_t rest_left_ms; /* on probation */
    bool is_doubted;      /* see standing_is_doubted */
};

typedef void device_visitor(void *context, const struct sighting *sighting);
/* Visits up to `most` devices of online hosts, the latest heard first. */
bool db_devices_online(struct db *db, int64_t most, device_visitor *visit, void *context,
                       struct error *err);
/* Visits the devices of the online hosts among the `count` that come after *host_id, and moves that
 * on: to 0, if there are no more. */
bool db_devices_online_after(struct db *db, int64_t *host_id, int64_t count, device_visitor *visit,
                             void *context, struct error *err);
bool db_devices_online_of(struct db *db, int64_t account_id, int64_t most, device_visitor *visit,
                          void *context, struct error *err);
