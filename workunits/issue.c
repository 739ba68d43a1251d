#include "workunits/issue.h"

#include "workunits/session.h"

#define MOST_DAYS 3650

static bool add_flags(const struct arguments *arguments, json_t *order, struct error *err)
{
    int64_t days;

    if (flag_given(arguments, "label"))
        json_object_set_new(order, "label", json_printable(flag_value(arguments, "label")));
    if (!flag_given(arguments, "days"))
        return true;
    if (!flag_number(arguments, "days", 0, MOST_DAYS, &days, err))
        return false;
    json_object_set_new(order, "seconds", json_integer(days * 86400));
    return true;
}

/* A scraper takes the bare token. */
static void print(const struct arguments *arguments, json_t *token, const char *link)
{
    const bool is_monitor = text_equal(json_string_at(token, "role"), "monitor");

    json_object_set_new(token, "link", json_string(link));
    if (flag_given(arguments, "json"))
        json_print(token);
    else
        command_print("%s", json_string_at(token, is_monitor ? "token" : "link"));
}

bool issue_token(const struct arguments *arguments, json_t *order, json_t **token,
                 struct error *err)
{
    struct session session = {0};
    struct text link = {0};

    *token = NULL;
    const bool ok = add_flags(arguments, order, err) && session_open(arguments, &session, err) &&
                    http_post(session.http, "/tokens", json_incref(order), token, err) &&
                    session_make_link(&session, json_string_at(*token, "token"), &link, err);
    if (ok)
        print(arguments, *token, link.bytes);
    json_decref(order);
    text_free(&link);
    session_close(&session);
    return ok;
}
