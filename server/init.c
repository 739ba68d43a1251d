#include "server/init.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/log.h"
#include "server/config.h"
#include "server/http/address.h"
#include "server/http/certificate.h"
#include "server/http/listener.h"
#include "server/owner.h"
#include "server/tokens.h"
#include "server/validate/quorum.h"

#define PROXIED_LISTEN "127.0.0.1:8080"
/* inih reads lines of 200 characters. */
#define SETTING_MAX_CHARACTERS 170

struct project {
    const char *folder;
    struct config config;
    struct link link;
    struct certificate certificate;
    bool is_certificate_ours; /* made here, and kept in the folder */
};

static bool set_text(char *setting, const char *flag, const char *value, size_t most,
                     struct error *err)
{
    if (strlen(value) > most || strpbrk(value, "\";"))
        return error_set(err, ERR_USAGE, "--%s takes up to %zu bytes, with no \" or ; among them",
                         flag, most);
    text_copy_printable(setting, SETTING_TEXT_BYTES, value);
    return true;
}

/* Port 0 stands for one that is free now. */
static bool choose_port(struct url *url, const char *address, struct error *err)
{
    const char *colon = strstr(url->text + strlen("https://") + strlen(url->host), ":0");
    int socket, port;

    if (url->port != 0 || !colon)
        return true;
    if (!listener_open(word_printf("%s:0", address).text, &socket, err))
        return false;
    port = listener_port(socket);
    close(socket);
    return url_parse(path_printf("%.*s:%d%s", (int)(colon - url->text), url->text, port,
                                 colon + strspn(colon, ":0"))
                         .text,
                     url, err);
}

static bool choose_settings(const struct arguments *arguments, struct project *project,
                            struct error *err)
{
    struct config *config = &project->config;
    struct url *url = &project->link.url;
    const char *name = flag_value(arguments, "name"), *text;
    const char *description = flag_value(arguments, "description");

    config_preset(config);
    if (!flag_required(arguments, "url", &text, err) || !url_parse(text, url, err))
        return false;
    if (text_equal(url->host, "0.0.0.0") || text_equal(url->host, "::") ||
        text_equal(url->host, "HOST"))
        return error_set(
            err, ERR_USAGE,
            "--url must give a name or address at which agents can reach this machine, not %s",
            url->host);
    const enum reach reach = listener_reach_of(url->host);
    const struct word address =
        reach != REACH_LOOPBACK  ? word_printf("*")
        : strchr(url->host, ':') ? word_printf("[%s]", url->host)
                                 : word_printf("%s", url->host[0] == '1' ? url->host : "127.0.0.1");
    if (!choose_port(url, address.text, err))
        return false;
    snprintf(config->url, sizeof config->url, "%s", url->text);
    snprintf(config->listen, sizeof config->listen, "%s:%d", address.text, url->port);
    config->independence = reach == REACH_PUBLIC ? INDEPENDENCE_NETWORK : INDEPENDENCE_ACCOUNT;
    return set_text(config->name, "name", name ? name : word_printf("%.63s", url->host).text,
                    NAME_BYTES - 1, err) &&
           (!description ||
            set_text(config->description, "description", description, SETTING_MAX_CHARACTERS, err));
}

static bool choose_listening(const struct arguments *arguments, struct config *config,
                             struct error *err)
{
    const char *proxies = flag_value(arguments, "behind-proxy");
    const char *address = flag_value(arguments, "listen");
    struct proxies parsed;
    struct word host;
    int64_t port;

    config->tls = !proxies;
    address = proxies && !address ? PROXIED_LISTEN : address;
    if ((address && !listener_parse(address, &host, &port, err)) ||
        (proxies && !proxies_parse(proxies, &parsed, err)))
        return error_recode(err, ERR_USAGE);
    if (proxies && parsed.count == 0)
        return error_set(err, ERR_USAGE, "--behind-proxy takes an address, such as 127.0.0.1");
    return (!address || set_text(config->listen, "listen", address, SETTING_MAX_CHARACTERS, err)) &&
           (!proxies ||
            set_text(config->proxies, "behind-proxy", proxies, SETTING_MAX_CHARACTERS, err));
}

static bool set_path(char *setting, const char *flag, const char *path, struct error *err)
{
    struct path here;

    /* Not realpath: tools that renew certificates do so by changing a link. */
    if (path[0] != '/' && !getcwd(here.text, sizeof here.text))
        return error_errno(err, "cannot find the current folder");
    return set_text(setting, flag, path[0] == '/' ? path : path_join(here.text, path).text,
                    SETTING_MAX_CHARACTERS, err);
}

static bool choose_certificate(const struct arguments *arguments, struct project *project,
                               struct error *err)
{
    const char *chain = flag_value(arguments, "tls-cert"), *key = flag_value(arguments, "tls-key");
    struct link *link = &project->link;

    if (!project->config.tls)
        return !(chain || key) ||
               error_set(err, ERR_USAGE, "with --behind-proxy, the proxy has the certificate");
    project->is_certificate_ours = !chain;
    if (!chain != !key)
        return error_set(err, ERR_USAGE, "--tls-cert and --tls-key go together");
    if (chain ? !certificate_read(chain, key, &project->certificate, err) ||
                    !set_path(project->config.tls_certificate, "tls-cert", chain, err) ||
                    !set_path(project->config.tls_key, "tls-key", key, err)
              : !certificate_make(link->url.host, &project->certificate, err))
        return false;
    return certificate_pin(&project->certificate, link->url.host, &link->has_pin, &link->pin, err);
}

static bool create_database(struct project *project, struct error *err)
{
    struct token_row admin = {.role = TOKEN_ADMIN};
    const int64_t wall_ms = clock_wall_ms();
    struct db *db;
    const bool ok = db_open(path_join(project->folder, DATABASE_FILE).text, DB_CREATE, &db, err) &&
                    db_begin(db, err) && db_project_create(db, &project->link.root, wall_ms, err) &&
                    db_account_add(db, "admin", wall_ms, &admin.account_id, err) &&
                    token_issue(db, &admin, wall_ms, project->link.token, err) &&
                    db_commit(db, err);

    db_close(db);
    return ok;
}

static bool write_text(const struct project *project, const char *name, const struct text *text,
                       mode_t mode, struct error *err)
{
    return file_write(path_join(project->folder, name).text, text->bytes, text->size, mode, err);
}

static bool write_link(const struct project *project, const char *name, bool with_token,
                       struct error *err)
{
    struct link link = project->link;
    struct text text = {0};

    if (!with_token)
        link.token[0] = '\0';
    link_add(&text, &link);
    text_add_string(&text, "\n");
    const bool ok = write_text(project, name, &text, with_token ? 0600 : 0644, err);
    text_free(&text);
    return ok;
}

/* After root has read the files that it was given, which the owner may not reach. */
static bool become_owner(const struct project *project, struct error *err)
{
    const char *const kept[] = {project->config.tls_certificate, project->config.tls_key};

    if (!owner_act_as(project->folder, err))
        return false;
    if (!project->config.tls || project->is_certificate_ours || !owner_is_service(project->folder))
        return true;
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        if (access(kept[i], R_OK) != 0)
            return error_errno(err, "the service cannot read %s", kept[i]);
    return true;
}

/* The settings come last: they are what makes the folder a project's. */
static bool write_project(struct project *project, struct error *err)
{
    const char *const ours[] = {CONFIG_FILE,     DATABASE_FILE, JOIN_LINK_FILE,
                                ADMIN_LINK_FILE, "tls.crt",     "tls.key"};
    const size_t count = COUNT_OF(ours) - (project->is_certificate_ours ? 0 : 2);

    for (size_t i = 0; i < count; i++)
        if (file_exists(path_join(project->folder, ours[i]).text))
            return error_set(err, ERR_CONFLICT,
                             "%s already holds a %s, and that is never overwritten",
                             project->folder, ours[i]);
    umask(0077);
    if (folder_make(project->folder, 0700, err) &&
        (!project->is_certificate_ours ||
         (write_text(project, "tls.key", &project->certificate.key, 0600, err) &&
          write_text(project, "tls.crt", &project->certificate.chain, 0644, err))) &&
        create_database(project, err) && write_link(project, JOIN_LINK_FILE, false, err) &&
        write_link(project, ADMIN_LINK_FILE, true, err) &&
        config_write(project->folder, &project->config, err))
        return true;
    for (size_t i = 0; i < count; i++)
        unlink(path_join(project->folder, ours[i]).text);
    return false;
}

bool init_project(const struct arguments *arguments, struct error *err)
{
    struct project project = {.folder = arguments->operands[0]};
    const char *root_key;
    const bool ok = flag_required(arguments, "root-key", &root_key, err) &&
                    choose_settings(arguments, &project, err) &&
                    choose_listening(arguments, &project.config, err) &&
                    minisign_read_public(root_key, &project.link.root, err) &&
                    choose_certificate(arguments, &project, err) && become_owner(&project, err) &&
                    write_project(&project, err);

    certificate_free(&project.certificate);
    if (!ok)
        return false;
    log_line("Made the project %s in %s, for %s.", project.config.name, project.folder,
             project.link.url.text);
    log_line("Give volunteers the link in %s. Keep %s to yourself.",
             path_join(project.folder, JOIN_LINK_FILE).text, ADMIN_LINK_FILE);
    if (!project.config.tls)
        log_line("Have the proxy pass that URL on to http://%s, and set X-Forwarded-For.",
                 project.config.listen);
    if (owner_is_service(project.folder)) {
        log_line("Next: sudo systemctl start lull-server");
        /* By way of a file, since other users can read a command line. */
        log_line("Then: (umask 077; sudo cat %s > admin.link) && lull login admin.link",
                 path_join(project.folder, ADMIN_LINK_FILE).text);
        return true;
    }
    log_line("Next: lull-server run %s", project.folder);
    log_line("Then: lull login %s", path_join(project.folder, ADMIN_LINK_FILE).text);
    return true;
}
