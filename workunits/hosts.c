#include <inttypes.h>

#include "common/log.h"
#include "common/protocol.h"
#include "common/spelling.h"
#include "workunits/bars.h"
#include "workunits/columns.h"
#include "workunits/commands.h"

static struct word number_at(const json_t *json, const char *key)
{
    return json_has(json, key) ? word_printf("%" PRId64, json_integer_at(json, key))
                               : (struct word){""};
}

static void describe_standing(const json_t *device, struct text *text)
{
    const int64_t left = json_integer_at(device, "probation_left"),
                  rest = json_integer_at(device, "rest_seconds"),
                  caught = json_integer_at(device, "caught");

    text_add_string(text, json_string_at(device, "standing"));
    if (left)
        text_printf(text, " for %s", word_count(left, "more report").text);
    if (rest)
        text_printf(text, ", resting for %s", word_duration(1000 * rest).text);
    if (caught)
        text_printf(text, ", caught %s", word_count(caught, "time").text);
    if (json_integer_at(device, "bar"))
        text_printf(text, ", under bar %s", number_at(device, "bar").text);
    if (json_is_false(json_object_get(device, "present")))
        text_add_string(text, ", gone");
}

/* `device` is NULL for a host that has none. */
static void add_row(struct columns *table, const json_t *host, const json_t *device)
{
    const int driver = (int)json_integer_at(device, "driver");
    struct text standing = {0};

    describe_standing(device, &standing);
    columns_add_row(table, (const char *[]){
                               number_at(host, "host").text, json_string_at(host, "account"),
                               json_string_at(host, "name"),
                               json_is_true(json_object_get(host, "online")) ? "online" : "offline",
                               device ? json_string_at(device, "model") : "(none yet)",
                               driver ? device_driver_name(driver).text : "",
                               number_at(device, "agreed").text, number_at(device, "credit").text,
                               text_string(&standing), NULL});
    text_free(&standing);
}

static struct columns *open_table(void)
{
    struct columns *table = columns_open_whole();

    columns_add_row(table, (const char *[]){"HOST", "ACCOUNT", "NAME", "STATE", "DEVICE", "DRIVER",
                                            "AGREED", "CREDIT", "STANDING", NULL});
    return table;
}

static void add_host(struct columns *table, const json_t *host)
{
    const json_t *devices = json_object_get(host, "devices");

    for (size_t i = 0; i < GREATER(json_array_size(devices), 1); i++)
        add_row(table, host, json_array_get(devices, i));
}

/* With the numbers by which results name it. */
static void print_details(const json_t *host)
{
    json_t *device;
    size_t i;

    command_print("Account number %s; joined %s; last heard %s.",
                  number_at(host, "account_id").text, json_string_at(host, "joined"),
                  json_string_at(host, "seen")[0] ? json_string_at(host, "seen") : "never");
    json_array_foreach(json_object_get(host, "devices"), i, device)
        command_print("Device number %s is %s, with %s confirmed in a row.",
                      number_at(device, "device").text, json_string_at(device, "id"),
                      word_count(json_integer_at(device, "streak"), "report").text);
}

static void print_page(const json_t *page, bool is_narrowed)
{
    json_t *hosts = json_object_get(page, "hosts"), *host;
    struct columns *table = json_array_size(hosts) ? open_table() : NULL;
    size_t i;

    if (!table)
        log_line("%s", is_narrowed ? "There are no such hosts." : "No host has joined yet.");
    json_array_foreach(hosts, i, host)
        add_host(table, host);
    columns_finish(table, NULL);
    if (json_integer_at(page, "next"))
        log_line("For more, add: --after %s", number_at(page, "next").text);
}

static bool list(const struct arguments *arguments, struct session *session, struct error *err)
{
    const char *account = flag_value(arguments, "account");
    struct text path = {0};
    json_t *page = NULL;
    int64_t after = 0;

    if (!flag_number(arguments, "after", 0, ID_MAX, &after, err))
        return false;
    text_printf(&path, "/hosts?limit=1000&after=%" PRId64 "%s%s", after,
                flag_given(arguments, "probation") ? "&probation=true" : "",
                account ? "&account=" : "");
    http_add_escaped(&path, account ? account : "");
    const bool ok = http_get(session->http, path.bytes, &page, err);
    if (ok && flag_given(arguments, "json"))
        json_print(page);
    else if (ok)
        print_page(page, account || after || flag_given(arguments, "probation"));
    json_decref(page);
    text_free(&path);
    return ok;
}

static bool act_on_host(const struct arguments *arguments, struct session *session,
                        struct error *err)
{
    const char *action = arguments->operands[0];
    json_t *host;
    int64_t id;

    if (!value_parse_between("the host's number", arguments->operands[1], 1, ID_MAX, &id, err))
        return error_recode(err, ERR_USAGE);
    if (text_equal(action, "show")
            ? !http_get(session->http, word_printf("/hosts/%" PRId64, id).text, &host, err)
            : !http_post(session->http, word_printf("/hosts/%" PRId64 "/%s", id, action).text,
                         json_object(), &host, err))
        return false;
    if (flag_given(arguments, "json")) {
        json_print(host);
    } else {
        struct columns *table = open_table();

        add_host(table, host);
        columns_finish(table, NULL);
        print_details(host);
    }
    json_decref(host);
    return true;
}

static const char *const action_names[] = {"list", "show", "referee", "unreferee", "pardon",
                                           "bar",  "bars", "lift",    NULL};
static const struct action {
    bool (*run)(const struct arguments *arguments, struct session *session, struct error *err);
    const char *operand;
    const char *flags[7]; /* beside those that every action takes */
} actions[] = {
    {list, NULL, {"account", "probation", "after"}},
    {act_on_host, "a host's number", {0}},
    {act_on_host, "a host's number", {0}},
    {act_on_host, "a host's number", {0}},
    {act_on_host, "a host's number", {0}},
    {bars_make, NULL, {"model", "driver", "host", "account", "reason", "dry-run"}},
    {bars_list, NULL, {0}},
    {bars_take_back, "a bar's number", {0}},
};

static bool check_usage(const struct arguments *arguments, int action, struct error *err)
{
    static const char *const shared[] = {"json", "project", NULL};
    const char *operand = actions[action].operand;

    for (int i = 0; i < arguments->flag_count; i++) {
        const char *name = arguments->flags[i].flag->name;

        if (names_find(shared, name) < 0 && names_find(actions[action].flags, name) < 0)
            return error_set(err, ERR_USAGE, "%s does not take --%s", action_names[action], name);
    }
    return (arguments->operand_count == 2) == (operand != NULL) ||
           error_set(err, ERR_USAGE, "%s takes %s", action_names[action],
                     operand ? operand : "only flags");
}

static bool run(const struct arguments *arguments, struct error *err)
{
    const int action =
        arguments->operand_count ? names_find(action_names, arguments->operands[0]) : 0;
    struct session session = {0};

    if (action < 0) {
        error_record(err, ERR_USAGE, "\"%.60s\" is not one of the actions", arguments->operands[0]);
        return guess_append_list(action_names, arguments->operands[0], err);
    }
    const bool ok = check_usage(arguments, action, err) && session_open(arguments, &session, err) &&
                    actions[action].run(arguments, &session, err);
    session_close(&session);
    return ok;
}

static const struct flag flags[] = {
    {"account", "NAME", "list or bar this account's hosts", false},
    {"probation", NULL, "list only hosts with a device on probation", false},
    {"after", "HOST", "list from the next host on", false},
    {"model", "NAME", "bar devices of this model", false},
    {"driver", "VERSION", "bar devices whose driver is for this CUDA version, such as 13.0", false},
    {"host", "HOST", "bar this host's devices", false},
    {"reason", "TEXT", "what the owners of barred devices are told", false},
    {"dry-run", NULL, "only count the devices that the bar would cover", false},
    JSON_FLAG,
    {0},
};

const struct command hosts_command = {
    "hosts",
    "[ACTION [NUMBER]]",
    0,
    2,
    "Show hosts and their devices' records; name referees; bar devices\n"
    "\n"
    "  list            every host, with its number (the default)\n"
    "  show HOST       one of them\n"
    "  referee HOST    vouch for it: its word settles disagreements\n"
    "  unreferee HOST  take that back\n"
    "  pardon HOST     end its devices' probation\n"
    "  bar             give no work to devices that fit all the flags, and withdraw\n"
    "                  and run again every result that rests on them\n"
    "  bars            list the bars, with their numbers\n"
    "  lift BAR        let those devices work again",
    flags,
    run};
