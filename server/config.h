/* server.conf, and the names of the other files that every project's folder has. */
#pragma once

#include "common/file.h"
#include "common/settings.h"

#define CONFIG_FILE "server.conf"
#define DATABASE_FILE "lull.db"
#define JOIN_LINK_FILE "join.link"
#define ADMIN_LINK_FILE "admin.link"

enum store_kind {
    STORE_FOLDER,
    STORE_S3,
};

enum joining {
    JOINING_OPEN,
    JOINING_BY_INVITATION,
};

extern const char *const store_kind_names[], *const joining_names[];

struct s3_config {
    char endpoint[SETTING_TEXT_BYTES], public_endpoint[SETTING_TEXT_BYTES];
    char bucket[SETTING_TEXT_BYTES], region[SETTING_TEXT_BYTES], prefix[SETTING_TEXT_BYTES];
    char access_key[SETTING_TEXT_BYTES], secret_key[SETTING_TEXT_BYTES];
    char authority[SETTING_TEXT_BYTES];
    bool bucket_in_host, direct;
};

struct config {
    char name[SETTING_TEXT_BYTES], description[SETTING_TEXT_BYTES];
    char url[SETTING_TEXT_BYTES], listen[SETTING_TEXT_BYTES];
    char tls_certificate[SETTING_TEXT_BYTES], tls_key[SETTING_TEXT_BYTES];
    bool tls;
    char proxies[SETTING_TEXT_BYTES];
    int64_t host_requests_per_second, address_connections;
    int joining;
    int64_t joins_per_hour, account_hosts_per_hour, failed_logins_per_minute;
    int independence;
    int64_t lease_seconds, deadline_seconds, straggler_seconds, max_waiting_agents;
    int64_t file_grace_seconds;
    int store;
    struct s3_config s3;
};

void config_preset(struct config *config);
bool config_read(const char *folder, struct config *config, struct error *err);
bool config_write(const char *folder, const struct config *config, struct error *err);
/* Changes that one line of the file. */
bool config_set_store(const char *folder, enum store_kind kind, struct error *err);
/* A path in the settings is relative to the project's folder. */
struct path config_path(const char *folder, const char *setting);
