#include "server/upkeep/rotation.h"

#include <unistd.h>

#include "common/log.h"
#include "server/http/certificate.h"

#define NEXT_CHAIN_FILE "tls-next.crt"
#define NEXT_KEY_FILE "tls-next.key"

/* Behind a proxy that does the TLS, agents never see our certificate. */
bool rotation_find_pin(const char *folder, const struct config *config, struct link *link,
                       struct error *err)
{
    struct certificate certificate = {0};
    const bool ok =
        (url_parse(config->url, &link->url, err) ||
         error_prefix(err, "url in %s", path_join(folder, CONFIG_FILE).text)) &&
        (!config->tls ||
         (certificate_read(config_path(folder, config->tls_certificate).text,
                           config_path(folder, config->tls_key).text, &certificate, err) &&
          certificate_pin(&certificate, link->url.host, &link->has_pin, &link->pin, err)));

    certificate_free(&certificate);
    return ok;
}

static bool write_pair(const struct certificate *certificate, const char *chain_path,
                       const char *key_path, struct error *err)
{
    return file_write(key_path, certificate->key.bytes, certificate->key.size, 0600, err) &&
           file_write(chain_path, certificate->chain.bytes, certificate->chain.size, 0644, err);
}

bool rotation_make_next_key(const char *folder, const struct config *config, struct hash *pin,
                            struct error *err)
{
    struct certificate next = {0};
    struct link link = {0};
    const bool ok =
        rotation_find_pin(folder, config, &link, err) &&
        (link.has_pin || error_set(err, ERR_CONFLICT,
                                   "this project's links pin no key, so its certificate can "
                                   "simply be replaced")) &&
        certificate_make(link.url.host, &next, err) &&
        certificate_pin(&next, link.url.host, &link.has_pin, pin, err) &&
        write_pair(&next, path_join(folder, NEXT_CHAIN_FILE).text,
                   path_join(folder, NEXT_KEY_FILE).text, err);

    certificate_free(&next);
    return ok;
}

/* The caller frees `next` either way. */
static bool read_pinned_next(const char *folder, const struct pins *pins, struct certificate *next)
{
    struct error unused;
    struct hash pin;
    bool has_pin;

    return certificate_read(path_join(folder, NEXT_CHAIN_FILE).text,
                            path_join(folder, NEXT_KEY_FILE).text, next, &unused) &&
           certificate_pin(next, "", &has_pin, &pin, &unused) && pins_have(pins, &pin);
}

static bool check_present(const char *folder, const struct config *config, const struct pins *pins,
                          struct link *link, struct error *err)
{
    return !pins->count ||
           (rotation_find_pin(folder, config, link, err) &&
            (!link->has_pin || pins_have(pins, &link->pin) ||
             error_set(err, ERR_CONFLICT,
                       "the trust file does not list this server's TLS key, pin=%s, so agents "
                       "would refuse the server",
                       pin_format(&link->pin).text)));
}

bool rotation_check_pins(const char *folder, const struct config *config,
                         const struct trust_file *file, struct error *err)
{
    struct certificate next = {0};
    const bool ok = check_present(folder, config, &file->pins, &(struct link){0}, err) ||
                    read_pinned_next(folder, &file->pins, &next);

    certificate_free(&next);
    return ok;
}

/* The next key's files go last, so that a switch that was cut short is made again. */
static bool switch_key(const char *folder, const struct config *config,
                       const struct certificate *next, struct error *err)
{
    if (!write_pair(next, config_path(folder, config->tls_certificate).text,
                    config_path(folder, config->tls_key).text, err))
        return false;
    unlink(path_join(folder, NEXT_KEY_FILE).text);
    unlink(path_join(folder, NEXT_CHAIN_FILE).text);
    log_line("Moved to the next TLS key, as the trust file says.");
    return true;
}

static bool renew_link(const char *path, mode_t mode, const struct trust_file *file,
                       const struct link *present, struct error *err)
{
    struct text before = {0}, after = {0};
    struct link link;

    if (!file_exists(path))
        return true;
    if (!link_read(path, &link, err))
        return false;
    link_add(&before, &link);
    link.root = file->root;
    link.serial = file->serial;
    if (link.has_pin && present->has_pin)
        link.pin = present->pin;
    link_add(&after, &link);
    const bool is_same = text_equal(before.bytes, after.bytes);
    text_add_string(&after, "\n");
    const bool ok = is_same || file_write(path, after.bytes, after.size, mode, err);
    text_free(&before);
    text_free(&after);
    return ok;
}

bool rotation_follow(const char *folder, const struct config *config, const struct trust_file *file,
                     struct error *err)
{
    struct certificate next = {0};
    struct link present = {0};
    const bool ok = (check_present(folder, config, &file->pins, &present, err) ||
                     (config->tls && read_pinned_next(folder, &file->pins, &next) &&
                      switch_key(folder, config, &next, err) &&
                      rotation_find_pin(folder, config, &present, err))) &&
                    renew_link(path_join(folder, JOIN_LINK_FILE).text, 0644, file, &present, err) &&
                    renew_link(path_join(folder, ADMIN_LINK_FILE).text, 0600, file, &present, err);

    certificate_free(&next);
    return ok;
}
