#include "server/config.h"

#define AT(field) offsetof(struct config, field)

static const char *const independence_names[] = {"account", "network", NULL};

static const struct setting settings[] = {
    {"name", SETTING_TEXT, AT(name), "lull", .help = "What volunteers see this project called."},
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
    return settings_write(path_join(folder, CONFIG_FILE).text,
                          "The settings of lull-server, which reads them when it starts.\n"
                          "A setting that is commented out shows its default.",
                          settings, config, err);
}

struct path config_path(const char *folder, const char *setting)
{
    return setting[0] == '/' ? path_printf("%s", setting) : path_join(folder, setting);
}
