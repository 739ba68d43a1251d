/* `lull-agent join` and `link`. */
#include <string.h>

#include "agent/commands.h"
#include "agent/enrol.h"
#include "agent/orders.h"
#include "agent/os/control.h"
#include "agent/os/owner.h"
#include "agent/service.h"
#include "agent/settings.h"
#include "common/log.h"
#include "common/program_client.h"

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
    struct error err;
    json_t *reply = NULL;

    if (is_service)
        print_service_notes(folder, membership);
    if (control_ask(folder, json_pack("{ss}", "command", "reload"), &reply, &err))
        log_line("%s", json_string_at(reply, "message"));
    else if (err.code == ERR_BUSY)
        log_line("Warning: %s. If it does not take that up, restart it.", err.message);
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
    struct membership joined[AGENT_MAX_PROJECTS], *membership;
    const char *name = flag_value(arguments, "name");
    struct path folder;
    struct link link;
    int count;

    if (!link_read(arguments->operands[0], &link, err) || !folder_choose(arguments, &folder, err) ||
        !orders_ask_memberships(folder.text, joined, &count, err) ||
        !enrol_find_place(joined, count, &link, &membership, err))
        return false;
    int64_t share = membership->share;
    if (!flag_number(arguments, "share", 1, SHARE_MOST, &share, err))
        return false;
    membership->share = (int)share;
    if (!enrol_read_allowed(flag_value(arguments, "allow"), membership, err) ||
        !(owner_is_another(folder.text) || folder_prepare(folder.text, err)) ||
        !enrol_host(&link, name, 0, membership, err) ||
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
