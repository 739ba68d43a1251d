#include <string.h>
#include <unistd.h>

#include "agent/commands.h"
#include "agent/orders.h"
#include "agent/os/control.h"
#include "agent/os/owner.h"
#include "agent/service.h"
#include "agent/settings.h"
#include "common/log.h"
#include "common/program_client.h"
#include "common/trust_follow.h"

/* Leaves the membership alone if the flag was not given. */
static bool read_allowed(const struct arguments *arguments, struct membership *membership,
                         struct error *err)
{
    static const char *const choices[] = {"none",         "cpu",          "programs",
                                          "cpu,programs", "programs,cpu", NULL};
    const char *allowed = flag_value(arguments, "allow");

    if (!allowed)
        return true;
    membership->allows_cpu = strstr(allowed, "cpu");
    membership->allows_programs = strstr(allowed, "programs");
    return names_find(choices, allowed) >= 0 ||
           error_set(err, ERR_USAGE,
                     "--allow is \"%.60s\", but takes cpu or none, or programs, or cpu,programs",
                     allowed);
}

static bool ask_role(const struct link *link, struct word *role, struct error *err)
{
    struct http *http = trust_connect(link, NULL);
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

static bool explain_refusal(const struct http *http, struct error *err)
{
    const int64_t wait_ms = http_retry_after_ms(http);

    if (http_status(http) == 429) {
        error_record_prefix(err, "the project takes no more hosts from here just now");
        error_append(err, ". Nothing was joined: try again %s",
                     wait_ms ? word_printf("in %s", word_duration(wait_ms).text).text : "later");
    }
    return false;
}

static bool enrol(const struct link *link, const char *name, struct membership *membership,
                  struct error *err)
{
    char host_name[NAME_BYTES] = "";
    struct word role = {""};
    json_t *reply = NULL;

    if (link->token[0] && !ask_role(link, &role, err))
        return err->code == ERR_NO_LOGIN &&
               error_prefix(err, "the link's token no longer works, so ask for a new link");
    if (!check_role(role.text, err))
        return false;
    gethostname(host_name, sizeof host_name - 1);
    membership->link = *link;
    struct http *http = trust_connect(link, NULL);
    const bool ok = (http_post(http, "/agent/join",
                               json_pack("{so* so}", "name", name ? json_printable(name) : NULL,
                                         "host_name", json_printable(host_name)),
                               &reply, err) ||
                     explain_refusal(http, err)) &&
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
static bool renew(const struct link *link, const char *name, struct membership *membership,
                  struct error *err)
{
    struct link renewed = link->serial < membership->link.serial ? membership->link : *link;
    struct word role;

    memcpy(renewed.token, membership->link.token, sizeof renewed.token);
    if (ask_role(&renewed, &role, err)) {
        membership->link = renewed;
        return true;
    }
    memcpy(renewed.token, link->token, sizeof renewed.token);
    return err->code == ERR_NO_LOGIN && enrol(&renewed, name, membership, err);
}

static void print_welcome(const struct membership *membership)
{
    struct error problem;

    log_line("Joined %s at %s as %s.", membership->name, membership->link.url.text,
             membership->account);
    if (membership->account_id > 0)
        log_line("Anyone can see that name, and what your devices have done, at %s",
                 membership_page(membership, membership->account_id).text);
    log_line(
        "Only code signed by its key, %s, or by one that this vouches for, will run: on GPUs%s.",
        minisign_key_id(membership->link.root.id).text,
        membership->allows_cpu ? ", and on the CPU" : " alone (--allow cpu adds the CPU)");
    if (membership->allows_programs && program_check_system(&problem))
        log_line("That may be whole programs, confined to a scratch folder and one device.");
    else if (membership->allows_programs)
        log_line("Warning: programs are allowed, but none will run: %s.", problem.message);
}

/* What may keep a service that has just been joined from computing, though all looks done. */
static void print_service_notes(const char *folder, const struct membership *membership)
{
    const int other_pid = owner_find_other_agent(folder);
    struct agent_settings settings;
    struct error unused;
    json_t *status = NULL;

    orders_ask_status(folder, &status, &unused);
    const json_t *desktop = json_object_get(json_object_get(status, "sources"), "desktop");
    if (json_is_true(json_object_get(desktop, "needs_fixing")))
        log_line("The desktop counts as in use until lull-idle runs there: from your next login, "
                 "or now with \"lull-idle run &\".");
    if (membership->allows_cpu && agent_settings_read(folder, &settings, &unused) &&
        !settings.cpu_threads)
        log_line("To say how much of the CPU: %slull-agent set cpu_threads N",
                 owner_is_another(folder) ? "" : "sudo ");
    if (other_pid)
        log_line("Warning: another agent is running (process %d). The two would keep taking the "
                 "GPUs from each other, so stop that one, and have it leave its projects.",
                 other_pid);
    json_decref(status);
}

static void print_next_step(const struct arguments *arguments, const char *folder,
                            const struct membership *membership)
{
    const char *chosen = flag_value(arguments, "dir");
    const bool is_service = service_has_folder(folder);
    struct error unused;
    json_t *reply = NULL;

    if (is_service)
        print_service_notes(folder, membership);
    if (control_ask(folder, json_pack("{ss}", "command", "reload"), &reply, &unused))
        log_line("%s", json_string_at(reply, "message"));
    else if (is_service)
        log_line("The service is not running. Next: " SERVICE_START);
    else
        log_line("Next: lull-agent%s%s run%s", chosen ? " --dir " : "", chosen ? chosen : "",
                 membership->allows_cpu ? " (the setting cpu_threads says how much of the CPU)"
                                        : "");
    json_decref(reply);
}

static bool join(const struct arguments *arguments, struct error *err)
{
    struct membership joined[AGENT_MAX_PROJECTS] = {0};
    const char *name = flag_value(arguments, "name");
    struct path folder;
    struct link link;
    int count, place = 0;

    if (!link_read(arguments->operands[0], &link, err) || !folder_choose(arguments, &folder, err) ||
        !orders_ask_memberships(folder.text, joined, &count, err))
        return false;
    while (place < count && !is_same_project(&joined[place], &link))
        place++;
    if (place == AGENT_MAX_PROJECTS)
        return error_set(err, ERR_TOO_LARGE, "an agent joins at most %d projects",
                         AGENT_MAX_PROJECTS);
    struct membership *membership = &joined[place];
    int64_t share = place < count ? membership->share : SHARE_DEFAULT;
    if (!flag_number(arguments, "share", 1, SHARE_MOST, &share, err))
        return false;
    membership->share = (int)share;
    if (!read_allowed(arguments, membership, err) ||
        !(owner_is_another(folder.text) || folder_prepare(folder.text, err)) ||
        !(place < count ? renew(&link, name, membership, err)
                        : enrol(&link, name, membership, err)) ||
        !orders_keep_membership(folder.text, membership, err))
        return false;
    print_welcome(membership);
    print_next_step(arguments, folder.text, membership);
    return true;
}

static bool print_links(const struct arguments *arguments, struct error *err)
{
    struct membership joined[AGENT_MAX_PROJECTS];
    struct text text = {0};
    struct path folder;
    int count;

    if (!folder_choose(arguments, &folder, err) ||
        !orders_ask_memberships(folder.text, joined, &count, err))
        return false;
    for (int i = 0; i < count; i++) {
        memcpy(joined[i].link.token, joined[i].account_token, sizeof joined[i].link.token);
        text_clear(&text);
        link_add(&text, &joined[i].link);
        log_line("To add a machine to the account %s at %s, give it this secret link with "
                 "\"lull-agent join\":",
                 joined[i].account, joined[i].name);
        command_print("%s", text.bytes);
    }
    text_free(&text);
    return count > 0 ||
           error_set(err, ERR_NOT_FOUND, "no project has been joined in %s", folder.text);
}

static const struct flag flags[] = {
    {"name", "TEXT", "what to call your account there", false},
    {"allow", "cpu,programs|none",
     "also let it use the CPU, or run whole programs; both are confined", false},
    {"share", "N", "its share of each device, against other projects' (100)", false},
    {0},
};

const struct command join_command = {
    "join", "LINK", 1, 1, "Join a project, or change what it is allowed", flags, join};
const struct command link_command = {
    "link", "", 0, 0, "Print a link that adds another machine to your account", NULL, print_links};
