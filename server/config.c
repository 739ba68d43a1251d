#include "server/config.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/http.h"

#define AT(field) offsetof(struct config, field)

static const char *const independence_names[] = {"account", "network", NULL};
const char *const store_kind_names[] = {"folder", "s3", NULL};
const char *const joining_names[] = {"open", "invitation", NULL};

static bool check_endpoint(const char *text, struct error *err)
{
    struct url origin;

    if (!text[0])
        return true;
    if (!http_origin(text, &origin, err))
        return false;
    const char *path = text + strlen(origin.text);
    return !path[strspn(path, "/")] ||
           error_set(err, ERR_INVALID, "\"%.100s\" has a path: the bucket goes in s3_bucket", text);
}

static bool check_name(const char *text, struct error *err)
{
    return !text[0] || text_is_name(text) ||
           error_set(err, ERR_INVALID, "\"%.70s\" must have " NAME_RULE, text);
}

static bool check_prefix(const char *text, struct error *err)
{
    for (const char *part = text; *part; part += *part == '/') {
        const int size = (int)strcspn(part, "/");

        if (!text_is_name(word_printf("%.*s", size, part).text))
            return error_set(err, ERR_INVALID,
                             "\"%.70s\" must be names with / between, each of " NAME_RULE, text);
        part += size;
    }
    return true;
}

static const struct setting settings[] = {
    {"name", SETTING_TEXT, AT(name), "lull", .help = "What volunteers see this project called."},
    {"description", SETTING_TEXT, AT(description), "",
     .help = "A sentence or two for the front page: what it computes, and for whom."},
    {"url", SETTING_TEXT, AT(url), "",
     .help = "Where agents reach this server. If that changes, change the start of each link too."},
    {"listen", SETTING_TEXT, AT(listen), "*:8443",
     .help = "ADDRESS:PORT to accept connections on. * is every address."},
    {"tls_certificate", SETTING_TEXT, AT(tls_certificate), "tls.crt",
     .help = "The certificate, with its chain, and its key, as PEM. The links pin the key of a\n"
             "self-signed one: replacing that key locks out everyone who has joined."},
    {"tls_key", SETTING_TEXT, AT(tls_key), "tls.key", .help = ""},
    {"tls", SETTING_SWITCH, AT(tls), "yes",
     .help = "With no, the server speaks plain HTTP, for a reverse proxy that does the TLS."},
    {"proxies", SETTING_TEXT, AT(proxies), "",
     "The addresses or networks of your reverse proxies, with commas between. Only their\n"
     "X-Forwarded-For is believed.",
     .is_list = true},
    {"address_connections", SETTING_NUMBER, AT(address_connections), "4096",
     "How many connections one address may have open, unless it is a proxy. 0 is no limit.",
     .least = 0, .greatest = 1000000},
    {"host_requests_per_second", SETTING_NUMBER, AT(host_requests_per_second), "500",
     "A host that keeps asking faster than this is told to wait. 0 is no limit.", .least = 0,
     .greatest = 1000000},
    {"joining", SETTING_CHOICE, AT(joining), "open",
     "Who may make an account. open: anyone who has the join link. invitation: only those who "
     "have\n"
     "a link from \"lull invite\". Either way, an account may add hosts.",
     .choices = joining_names},
    {"joins_per_hour", SETTING_NUMBER, AT(joins_per_hour), "1000",
     "How many accounts one network (/24 or /48) or one invitation may make in an hour, all at\n"
     "once if it likes. 0 is no limit.",
     .least = 0, .greatest = 1000000},
    {"account_hosts_per_hour", SETTING_NUMBER, AT(account_hosts_per_hour), "10000",
     "Likewise, how many hosts may be added to one account.", .least = 0, .greatest = 1000000},
    {"failed_logins_per_minute", SETTING_NUMBER, AT(failed_logins_per_minute), "600",
     "Past this, bad tokens from an address are told to wait. Good ones are not. 0 is no limit.",
     .least = 0, .greatest = 1000000},
    {"independence", SETTING_CHOICE, AT(independence), "network",
     "Who counts as independent in a quorum. account: any two accounts. network: two accounts\n"
     "that are also on different networks (/24 or /48), since anyone can make accounts.",
     .choices = independence_names},
    {"lease_seconds", SETTING_NUMBER, AT(lease_seconds), "900",
     "A host that has been silent for this long loses its tasks to others.", .least = 1,
     .greatest = 604800},
    {"deadline_seconds", SETTING_NUMBER, AT(deadline_seconds), "604800",
     "The longest that a task may be held, however often its lease is renewed.", .least = 1,
     .greatest = 31536000},
    {"straggler_seconds", SETTING_NUMBER, AT(straggler_seconds), "60",
     "At the end of a batch, a task that is far slower than the others is also given to another\n"
     "host, but not before it has been held for this long.",
     .least = 1, .greatest = 31536000},
    {"max_waiting_agents", SETTING_NUMBER, AT(max_waiting_agents), "10000",
     "How many agents may keep a connection open to hear of work at once. The rest poll.",
     .least = 0, .greatest = 1000000},
    {"file_grace_seconds", SETTING_NUMBER, AT(file_grace_seconds), "86400",
     "A file that no bundle, unit or task has needed for this long is removed.", .least = 1,
     .greatest = 31536000},
    {"store", SETTING_CHOICE, AT(store), "folder",
     "Where files are kept. folder: in files/ here. s3: in the bucket below. Once the project has\n"
     "files, change this with \"lull-server move-files\".",
     .choices = store_kind_names},
    {"s3_endpoint", SETTING_TEXT, AT(s3.endpoint), "",
     "Any S3-compatible store, as https://HOST[:PORT], and a bucket that exists there.",
     .check = check_endpoint},
    {"s3_bucket", SETTING_TEXT, AT(s3.bucket), "", "", .check = check_name},
    {"s3_region", SETTING_TEXT, AT(s3.region), "",
     "If empty, AWS_REGION, or else AWS_DEFAULT_REGION, or else us-east-1.", .check = check_name},
    {"s3_prefix", SETTING_TEXT, AT(s3.prefix), "",
     "Projects that share a bucket must each have their own, or they remove each other's files.",
     .check = check_prefix},
    {"s3_access_key", SETTING_TEXT, AT(s3.access_key), "",
     .help = "If both are empty, AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_SESSION_TOKEN."},
    {"s3_secret_key", SETTING_TEXT, AT(s3.secret_key), "", .help = ""},
    {"s3_authority", SETTING_TEXT, AT(s3.authority), "",
     .help =
         "A PEM file with the private authority, if any, behind the store's certificate. Agents\n"
         "are given it, and trust it for the store alone."},
    {"s3_bucket_in_host", SETTING_SWITCH, AT(s3.bucket_in_host), "no",
     .help = "With yes, URLs are https://BUCKET.HOST/KEY, and not https://HOST/BUCKET/KEY."},
    {"s3_direct", SETTING_SWITCH, AT(s3.direct), "yes",
     .help =
         "Whether agents are sent to the store, which needs https. Otherwise the server relays."},
    {"s3_public_endpoint", SETTING_TEXT, AT(s3.public_endpoint), "",
     "Where agents reach the store, if not at s3_endpoint.", .check = check_endpoint},
    {0},
};

void config_preset(struct config *config)
{
    settings_preset(settings, config);
}

bool config_read(const char *folder, struct config *config, struct error *err)
{
    const struct path path = path_join(folder, CONFIG_FILE);

    config_preset(config);
    if (!file_exists(path.text))
        return error_set(
            err, ERR_NOT_FOUND,
            "%s is not a project's folder, or cannot be read; \"lull-server init\" makes one",
            folder);
    return settings_read(path.text, settings, config, err);
}

bool config_write(const char *folder, const struct config *config, struct error *err)
{
    const struct path path = path_join(folder, CONFIG_FILE);

    /* It may come to hold the store's secret key. */
    return settings_write(path.text,
                          "The settings of lull-server, which reads them when it starts.\n"
                          "A setting that is commented out shows its default.",
                          settings, config, err) &&
           (chmod(path.text, 0600) == 0 || error_errno(err, "cannot protect %s", path.text));
}

bool config_set_store(const char *folder, enum store_kind kind, struct error *err)
{
    const struct path path = path_join(folder, CONFIG_FILE);
    struct settings_file file = {.path = path.text};
    struct config scratch;
    char target[PATH_MAX]; /* server.conf may be a link */
    const bool ok =
        (realpath(path.text, target) || error_errno(err, "cannot find %s", path.text)) &&
        settings_load(&file, err) &&
        settings_edit(&file, NULL, settings, "store", store_kind_names[kind], &scratch, err) &&
        file_write(target, file.text.bytes, file.text.size, 0600, err);

    text_free(&file.text);
    return ok;
}

struct path config_path(const char *folder, const char *setting)
{
    return setting[0] == '/' ? path_printf("%s", setting) : path_join(folder, setting);
}
