#include "common/log.h"
#include "workunits/commands.h"
#include "workunits/issue.h"

#define MOST_USES 1000000

static void describe(const json_t *token)
{
    const int64_t uses = json_integer_at(token, "uses");
    const char *expiry = json_string_at(token, "expires");

    log_line("Invitation %s is good for %s%s%s. Its link is not kept.", json_string_at(token, "id"),
             uses ? word_count(uses, "new account").text : "any number of new accounts",
             expiry[0] ? ", until " : "", expiry);
    log_line("Next, on the volunteer's machine: lull-agent join LINK");
}

static bool run(const struct arguments *arguments, struct error *err)
{
    json_t *token = NULL;
    int64_t uses = 1;
    const bool ok =
        flag_number(arguments, "uses", 0, MOST_USES, &uses, err) &&
        issue_token(arguments, json_pack("{ss sI}", "role", "invite", "uses", (json_int_t)uses),
                    &token, err);

    if (ok)
        describe(token);
    json_decref(token);
    return ok;
}

static const struct flag flags[] = {
    {"uses", "N", "how many accounts it may make; 0 is any number (1)", false},
    {"days", "N", "how long it lasts; 0 is for ever (7)", false},
    LABEL_FLAG,
    JSON_FLAG,
    {0},
};

const struct command invite_command = {
    "invite",
    "",
    0,
    0,
    "Print a link that lets a volunteer join\n"
    "\n"
    "It is needed where server.conf has joining = invitation. \"lull token\" lists and revokes it.",
    flags,
    run};
