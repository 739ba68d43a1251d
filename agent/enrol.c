#include "agent/enrol.h"

#include <string.h>
#include <unistd.h>

#include "common/trust_follow.h"

bool enrol_read_allowed(const char *allowed, struct membership *membership, struct error *err)
{
    static const char *const choices[] = {"none",         "cpu",          "programs",
                                          "cpu,programs", "programs,cpu", NULL};

    if (!allowed)
        return true;
    membership->allows_cpu = strstr(allowed, "cpu");
    membership->allows_programs = strstr(allowed, "programs");
    return names_find(choices, allowed) >= 0 ||
           error_set(err, ERR_USAGE,
                     "--allow is \"%.60s\", but takes cpu or none, or programs, or cpu,programs",
                     allowed);
}

static struct http *connect_to(const struct link *link, int64_t patience_ms)
{
    struct http *http = trust_connect(link, NULL);

    http_wait_while_busy(http, patience_ms);
    return http;
}

static bool ask_role(const struct link *link, int64_t patience_ms, struct word *role,
                     struct error *err)
{
    struct http *http = connect_to(link, patience_ms);
    json_t *project;
    const bool ok = http_get(http, "/project", &project, err);

    *role = word_printf("%s", json_string_at(project, "role"));
    json_decref(project);
    http_close(http);
    return ok;
}

static bool read_welcome(const json_t *reply, struct membership *membership, struct error *err)
{
    struct link *link = &membership->link;
    struct hash token;

    membership->account_id = json_integer_at(reply, "account_id");
    memcpy(membership->account_token, link->token, sizeof link->token);
    if (json_get_text(reply, "project", membership->name, sizeof membership->name, err) &&
        json_get_text(reply, "account", membership->account, sizeof membership->account, err) &&
        json_get_integer(reply, "host", 1, INT64_MAX, &membership->host, err) &&
        json_get_text(reply, "token", link->token, sizeof link->token, err) &&
        base64_parse(link->token, &token, sizeof token, BASE64_URL) &&
        (!json_has(reply, "account_token") ||
         (json_get_text(reply, "account_token", membership->account_token,
                        sizeof membership->account_token, err) &&
          base64_parse(membership->account_token, &token, sizeof token, BASE64_URL))))
        return true;
    return error_set(err, ERR_INVALID, "%s does not answer as a lull server does", link->url.text);
}

/* A researcher's token must not be left in a volunteer's folder, nor be taken for an account's. */
static bool check_role(const char *role, struct error *err)
{
    static const char *const researchers[] = {"admin", "submitter", "reader", NULL};

    return names_find(researchers, role) < 0 ||
           error_set(err, ERR_FORBIDDEN,
                     "that is the project's %s link, which is for \"lull login\" and must stay "
                     "secret; volunteers use its join.link, or an invitation",
                     role);
}

/* A client that was to wait has already said when to try again. */
static bool explain_refusal(const struct http *http, bool was_patient, struct error *err)
{
    const int64_t wait_ms = http_retry_after_ms(http);

    if (http_status(http) != 429)
        return false;
    error_record_prefix(err, "the project takes no more hosts from here just now");
    if (!was_patient)
        error_append(err, ". Nothing was joined: try again %s",
                     wait_ms ? word_printf("in %s", word_duration(wait_ms).text).text : "later");
    return false;
}

bool enrol_ask_role(const struct link *link, int64_t patience_ms, struct word *role,
                    struct error *err)
{
    *role = (struct word){""};
    if (link->token[0] && !ask_role(link, patience_ms, role, err))
        return err->code == ERR_NO_LOGIN &&
               error_prefix(err, "the link's token no longer works, so ask for a new link");
    return check_role(role->text, err);
}

static bool enrol(const struct link *link, const char *name, int64_t patience_ms,
                  struct membership *membership, struct error *err)
{
    char host_name[NAME_BYTES] = "";
    struct word role;
    json_t *reply = NULL;

    if (!enrol_ask_role(link, patience_ms, &role, err))
        return false;
    gethostname(host_name, sizeof host_name - 1);
    membership->link = *link;
    struct http *http = connect_to(link, patience_ms);
    const bool ok = (http_post(http, "/agent/join",
                               json_pack("{so* so}", "name", name ? json_printable(name) : NULL,
                                         "host_name", json_printable(host_name)),
                               &reply, err) ||
                     explain_refusal(http, patience_ms != 0, err)) &&
                    read_welcome(reply, membership, err);
    json_decref(reply);
    http_close(http);
    return ok;
}

/* Where a link's root key has led by now, as far as its server will say. */
static struct trust follow(const struct link *link)
{
    struct trust trust = trust_from_link(link);
    struct http *http = http_open(link);
    struct trust_news news;
    struct error unused;

    trust_fetch(http, NULL, &trust, &news, &unused);
    http_close(http);
    return trust;
}

/* A project stays the same through a change of its root key. */
static bool is_same_project(const struct membership *membership, const struct link *link)
{
    if (!text_equal(membership->link.url.text, link->url.text))
        return false;
    if (minisign_equal(&membership->link.root, &link->root))
        return true;
    struct trust ours = follow(&membership->link);
    struct trust theirs = follow(link);
    const bool is_same = minisign_equal(&ours.root, &theirs.root);
    trust_free(&ours);
    trust_free(&theirs);
    return is_same;
}

/* Joining again keeps the account, unless the server no longer knows it. An older link never takes
 * the host back to a root key or a pin that has been retired. */
static bool renew(const struct link *link, const char *name, int64_t patience_ms,
                  struct membership *membership, struct error *err)
{
    struct link renewed = link->serial < membership->link.serial ? membership->link : *link;
    struct word role;

    memcpy(renewed.token, membership->link.token, sizeof renewed.token);
    if (ask_role(&renewed, patience_ms, &role, err)) {
        membership->link = renewed;
        return true;
    }
    memcpy(renewed.token, link->token, sizeof renewed.token);
    return err->code == ERR_NO_LOGIN && enrol(&renewed, name, patience_ms, membership, err);
}

bool enrol_find_place(struct membership joined[AGENT_MAX_PROJECTS], int count,
                      const struct link *link, struct membership **membership, struct error *err)
{
    int place = 0;

    while (place < count && !is_same_project(&joined[place], link))
        place++;
    if (place == AGENT_MAX_PROJECTS)
        return error_set(err, ERR_TOO_LARGE, "an agent joins at most %d projects",
                         AGENT_MAX_PROJECTS);
    *membership = &joined[place];
    if (place == count)
        **membership = (struct membership){.share = SHARE_DEFAULT};
    return true;
}

bool enrol_host(const struct link *link, const char *name, int64_t patience_ms,
                struct membership *membership, struct error *err)
{
    return (membership->host ? renew : enrol)(link, name, patience_ms, membership, err);
}
