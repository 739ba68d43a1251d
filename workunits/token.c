#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/log.h"
#include "common/protocol.h"
#include "common/spelling.h"
#include "workunits/columns.h"
#include "workunits/commands.h"
#include "workunits/issue.h"
#include "workunits/session.h"

#define ID_DIGITS 16
#define PAGE_ROWS "1000"

static const char *const roles[] = {"admin", "submitter", "reader", "monitor", "account", NULL};
static const char *const next_steps[] = {
    "Next, as its holder: lull login LINK", "Next, as its holder: lull login LINK",
    "Next, as its holder: lull login LINK",
    "Next: have the scraper send it to /metrics, as \"Authorization: Bearer TOKEN\"",
    "Next, on each of that account's machines: lull-agent join LINK"};

static json_t *account_of(const struct arguments *arguments)
{
    const char *name = flag_value(arguments, "account");

    return name ? json_printable(name) : NULL;
}

static bool read_role(const struct arguments *arguments, int *role, struct error *err)
{
    const char *name = arguments->operand_count == 2 ? arguments->operands[1] : "";

    *role = names_find(roles, name);
    if (text_equal(name, "invite"))
        return error_set(err, ERR_USAGE, "\"lull invite\" makes an invitation");
    if (*role < 0) {
        error_record(err, ERR_USAGE, "create takes one of the roles");
        return guess_append_list(roles, name, err);
    }
    if (flag_given(arguments, "all") && !text_equal(name, "reader"))
        return error_set(err, ERR_USAGE, "--all is only for a reader");
    /* It would otherwise have the run of the admin's own batches. */
    return flag_given(arguments, "account") || !text_equal(name, "submitter") ||
           error_set(err, ERR_USAGE, "a submitter needs --account NAME, whose batches it will own");
}

static bool create(const struct arguments *arguments, struct error *err)
{
    json_t *token = NULL;
    int role;
    const bool ok =
        read_role(arguments, &role, err) &&
        issue_token(arguments,
                    json_pack("{ss so* sb sb}", "role", roles[role], "account",
                              account_of(arguments), "all", flag_given(arguments, "all"), "force",
                              flag_given(arguments, "force")),
                    &token, err);

    if (ok) {
        log_line("Made the %s token %s, for the %saccount %s. It is secret, and is not kept.",
                 roles[role], json_string_at(token, "id"),
                 json_is_true(json_object_get(token, "new_account")) ? "new " : "",
                 json_string_at(token, "account"));
        log_line("%s", next_steps[role]);
    }
    json_decref(token);
    return ok;
}

static bool fetch_all(struct http *http, const char *account, json_t *tokens, struct error *err)
{
    struct text first = {0};
    struct word after = {""};
    bool ok;

    text_printf(&first, "/tokens?limit=" PAGE_ROWS "%s", account ? "&account=" : "");
    http_add_escaped(&first, account ? account : "");
    do {
        json_t *page = NULL;

        ok = http_get(
            http,
            path_printf("%s%s%s", first.bytes, after.text[0] ? "&after=" : "", after.text).text,
            &page, err);
        json_array_extend(tokens, json_object_get(page, "tokens"));
        after = word_printf("%s", json_string_at(page, "next"));
        json_decref(page);
    } while (ok && after.text[0]);
    text_free(&first);
    return ok;
}

static void describe_terms(const json_t *token, struct text *terms)
{
    const int64_t uses = json_integer_at(token, "uses");
    const char *expiry = json_string_at(token, "expires");
    const bool has_expired = text_equal(json_string_at(token, "state"), "expired");

    if (json_has(token, "host"))
        text_add_item(terms, word_printf("host %" PRId64, json_integer_at(token, "host")).text);
    if (json_string_at(token, "label")[0])
        text_add_item(terms, json_string_at(token, "label"));
    if (json_is_true(json_object_get(token, "all")))
        text_add_item(terms, "reads every account");
    if (json_has(token, "used"))
        text_add_item(terms, word_printf("used %" PRId64 " of %s", json_integer_at(token, "used"),
                                         uses ? word_count(uses, "time").text : "any number")
                                 .text);
    if (expiry[0])
        text_add_item(terms, word_printf("%s %s", has_expired ? "expired" : "until", expiry).text);
}

static int by_age(const void *a, const void *b)
{
    return strcmp(json_string_at(*(json_t *const *)a, "created"),
                  json_string_at(*(json_t *const *)b, "created"));
}

static void print_table(const json_t *tokens)
{
    const size_t count = json_array_size(tokens);
    json_t **sorted = memory_new(count + 1, sizeof(json_t *));
    struct text terms = {0};

    for (size_t i = 0; i < count; i++)
        sorted[i] = json_array_get(tokens, i);
    qsort(sorted, count, sizeof(json_t *), by_age);
    struct columns *table = columns_open_whole();
    columns_add_row(table, (const char *[]){"ID", "ROLE", "ACCOUNT", "MADE", "NOTES", NULL});
    for (size_t i = 0; i < count; i++) {
        text_clear(&terms);
        describe_terms(sorted[i], &terms);
        columns_add_row(table, (const char *[]){json_string_at(sorted[i], "id"),
                                                json_string_at(sorted[i], "role"),
                                                json_string_at(sorted[i], "account"),
                                                json_string_at(sorted[i], "created"),
                                                text_string(&terms), NULL});
    }
    columns_finish(table, NULL);
    text_free(&terms);
    free(sorted);
}

static bool list(const struct arguments *arguments, struct error *err)
{
    struct session session = {0};
    json_t *tokens = json_array(), *listing = json_pack("{so}", "tokens", tokens);
    const bool ok = (arguments->operand_count == 1 ||
                     error_set(err, ERR_USAGE, "list takes an account as --account NAME")) &&
                    session_open(arguments, &session, err) &&
                    fetch_all(session.http, flag_value(arguments, "account"), tokens, err);

    if (ok && flag_given(arguments, "json"))
        json_print(listing);
    else if (ok)
        print_table(tokens);
    json_decref(listing);
    session_close(&session);
    return ok;
}

static bool read_target(const struct arguments *arguments, struct word *path, int64_t *host,
                        struct error *err)
{
    const char *id = arguments->operand_count == 2 ? arguments->operands[1] : NULL;

    if ((id != NULL) + flag_given(arguments, "account") + flag_given(arguments, "host") != 1)
        return error_set(err, ERR_USAGE, "revoke takes one of ID, --account NAME and --host N");
    if (id && (strlen(id) != ID_DIGITS || id[strspn(id, "0123456789abcdefABCDEF")]))
        return error_set(err, ERR_USAGE,
                         "a token's id is %d hexadecimal digits, as \"lull token list\" shows",
                         ID_DIGITS);
    *path = id ? word_printf("/tokens/%s/revoke", id) : word_printf("/tokens/revoke");
    return flag_number(arguments, "host", 1, ID_MAX, host, err);
}

static bool revoke_tokens(const struct arguments *arguments, struct error *err)
{
    struct session session = {0};
    json_t *reply = NULL;
    struct word path;
    int64_t host = 0;
    const bool ok = read_target(arguments, &path, &host, err) &&
                    session_open(arguments, &session, err) &&
                    http_post(session.http, path.text,
                              json_pack("{so* so* sb}", "account", account_of(arguments), "host",
                                        host ? json_integer(host) : NULL, "force",
                                        flag_given(arguments, "force")),
                              &reply, err);

    if (ok && flag_given(arguments, "json"))
        json_print(reply);
    if (ok)
        log_line("Revoked %s of %s.", word_count(json_integer_at(reply, "revoked"), "token").text,
                 json_string_at(reply, "account"));
    json_decref(reply);
    session_close(&session);
    return ok;
}

static const char *const action_names[] = {"create", "list", "revoke", NULL};
static const struct action {
    bool (*run)(const struct arguments *arguments, struct error *err);
    const char *refused_flags[6];
} actions[] = {
    {create, {"host"}},
    {list, {"host", "all", "days", "label", "force"}},
    {revoke_tokens, {"all", "days", "label"}},
};

static bool run(const struct arguments *arguments, struct error *err)
{
    const int action = names_find(action_names, arguments->operands[0]);

    if (action < 0) {
        error_record(err, ERR_USAGE, "\"%.60s\" is not one of the actions", arguments->operands[0]);
        return guess_append_list(action_names, arguments->operands[0], err);
    }
    for (const char *const *flag = actions[action].refused_flags; *flag; flag++)
        if (flag_given(arguments, *flag))
            return error_set(err, ERR_USAGE, "%s does not take --%s", action_names[action], *flag);
    return actions[action].run(arguments, err);
}

static const struct flag flags[] = {
    {"account", "NAME", "whose tokens; create adds the account if need be (yours)", false},
    {"all", NULL, "make a reader of every account's batches", false},
    {"days", "N", "how long the new token lasts (for ever)", false},
    LABEL_FLAG,
    {"host", "N", "revoke this host's token", false},
    {"force", NULL, "revoke even the last admin; make a token even for a volunteer's account",
     false},
    JSON_FLAG,
    {0},
};

const struct command token_command = {
    "token",
    "create ROLE | list | revoke [ID]",
    1,
    2,
    "Make, list or revoke the tokens that let people use the project\n"
    "\n"
    "  admin      does everything\n"
    "  submitter  publishes and submits, and steers its own account's batches\n"
    "  reader     reads one account's batches, or with --all every account's\n"
    "  monitor    reads /metrics\n"
    "  account    adds hosts to its account\n"
    "\n"
    "list leaves out what volunteers got by joining, unless --account is given.",
    flags,
    run};
