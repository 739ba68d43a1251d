#include <inttypes.h>

#include "common/log.h"
#include "common/protocol.h"
#include "workunits/commands.h"
#include "workunits/session.h"

#define USUAL_ENTRIES 100
#define MOST_ENTRIES 1000

static void print_entry(const json_t *entry)
{
    const int64_t status = json_integer_at(entry, "status");
    const char *detail = json_string_at(entry, "detail");

    command_print("%s  %s (%s %s, from %s)  %s%s%s  [%s]", json_string_at(entry, "time"),
                  json_string_at(entry, "account"), json_string_at(entry, "role"),
                  json_string_at(entry, "token"), json_string_at(entry, "address"),
                  json_string_at(entry, "action"), detail[0] ? ": " : "", detail,
                  !status        ? "outcome not known"
                  : status < 400 ? "done"
                                 : word_printf("failed with %" PRId64, status).text);
}

static void print_page(const json_t *page)
{
    json_t *entries = json_object_get(page, "entries"), *entry;
    size_t i;

    if (json_array_size(entries) == 0)
        log_line("The log has no such entries.");
    json_array_foreach(entries, i, entry)
        print_entry(entry);
    if (json_integer_at(page, "next"))
        log_line("For older entries: lull audit --before %" PRId64, json_integer_at(page, "next"));
}

static bool run(const struct arguments *arguments, struct error *err)
{
    int64_t before = ID_MAX, limit = USUAL_ENTRIES;
    struct session session = {0};
    json_t *page = NULL;
    const bool ok =
        flag_number(arguments, "before", 1, ID_MAX, &before, err) &&
        flag_number(arguments, "limit", 1, MOST_ENTRIES, &limit, err) &&
        session_open(arguments, &session, err) &&
        http_get(session.http,
                 word_printf("/audit?before=%" PRId64 "&limit=%" PRId64, before, limit).text, &page,
                 err);

    if (ok)
        (flag_given(arguments, "json") ? json_print : print_page)(page);
    json_decref(page);
    session_close(&session);
    return ok;
}

static const struct flag flags[] = {
    {"limit", "N", "how many entries, up to 1000 (100)", false},
    {"before", "ID", "only those older than this entry", false},
    JSON_FLAG,
    {0},
};

const struct command audit_command = {
    "audit", "", 0, 0, "Show what admins and submitters have done, newest first", flags, run};
