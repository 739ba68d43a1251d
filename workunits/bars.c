#include "workunits/bars.h"

#include <inttypes.h>
#include <stdlib.h>

#include "common/log.h"
#include "common/protocol.h"

/* From "13.0" or "13". The driver's own number, such as 580.178, is not known to the server. */
static bool read_driver(const char *text, int64_t *driver, struct error *err)
{
    char *end;
    const long major = strtol(text, &end, 10), minor = *end == '.' ? strtol(end + 1, &end, 10) : 0;

    if (*end || major < 1 || major > 99 || minor < 0 || minor > 99)
        return error_set(err, ERR_USAGE,
                         "--driver is \"%.60s\", but takes a CUDA version as \"lull hosts\" shows "
                         "it, such as 13.0",
                         text);
    *driver = 1000 * major + 10 * minor;
    return true;
}

static json_t *text_flag(const struct arguments *arguments, const char *name)
{
    return flag_given(arguments, name) ? json_printable(flag_value(arguments, name)) : NULL;
}

static struct path describe(const json_t *bar)
{
    struct text text = {0};

    if (json_has(bar, "model"))
        text_add_item(&text, word_printf("model %s", json_string_at(bar, "model")).text);
    if (json_has(bar, "driver"))
        text_add_item(
            &text,
            word_printf("driver %s", device_driver_name((int)json_integer_at(bar, "driver")).text)
                .text);
    if (json_has(bar, "host"))
        text_add_item(&text, word_printf("host %" PRId64, json_integer_at(bar, "host")).text);
    if (json_has(bar, "account"))
        text_add_item(&text, word_printf("account %s", json_string_at(bar, "account")).text);
    const struct path description = path_printf("%s", text_string(&text));
    text_free(&text);
    return description;
}

static void announce(const json_t *bar)
{
    const int64_t id = json_integer_at(bar, "bar"), count = json_integer_at(bar, "devices");

    if (id)
        log_line("Barred %s: %s. Results that rest on them are being withdrawn, and will be run "
                 "again. To let them work again: lull hosts lift %" PRId64,
                 describe(bar).text, word_count(count, "device").text, id);
    else
        log_line("That would bar %s: %s. It would withdraw the results that rest on %s. Nothing "
                 "was changed.",
                 describe(bar).text, word_count(count, "device").text,
                 word_count(json_integer_at(bar, "reports"), "report").text);
    if (!count)
        log_line(
            "No device fits it now. A model's name must be whole, as \"lull hosts\" shows it.");
}

bool bars_make(const struct arguments *arguments, struct session *session, struct error *err)
{
    int64_t driver = 0, host = 0;
    json_t *bar = NULL;

    if (!flag_given(arguments, "model") && !flag_given(arguments, "driver") &&
        !flag_given(arguments, "host") && !flag_given(arguments, "account"))
        return error_set(err, ERR_USAGE, "bar takes --model, --driver, --host or --account");
    const bool ok =
        (!flag_given(arguments, "driver") ||
         read_driver(flag_value(arguments, "driver"), &driver, err)) &&
        flag_number(arguments, "host", 1, ID_MAX, &host, err) &&
        http_post(session->http, "/bars",
                  json_pack("{so* so* so* so* so* sb}", "model", text_flag(arguments, "model"),
                            "driver", driver ? json_integer(driver) : NULL, "host",
                            host ? json_integer(host) : NULL, "account",
                            text_flag(arguments, "account"), "reason",
                            text_flag(arguments, "reason"), "dry_run",
                            flag_given(arguments, "dry-run")),
                  &bar, err);

    if (ok && flag_given(arguments, "json"))
        json_print(bar);
    if (ok)
        announce(bar);
    json_decref(bar);
    return ok;
}

bool bars_list(const struct arguments *arguments, struct session *session, struct error *err)
{
    json_t *listing, *bar;
    size_t i;

    if (!http_get(session->http, "/bars", &listing, err))
        return false;
    const json_t *bars = flag_given(arguments, "json") ? NULL : json_object_get(listing, "bars");

    if (flag_given(arguments, "json"))
        json_print(listing);
    else if (!json_array_size(bars))
        log_line("Nothing is barred.");
    json_array_foreach(bars, i, bar)
        command_print("%" PRId64 "  %s  %s%s%s", json_integer_at(bar, "bar"),
                      json_string_at(bar, "created"), describe(bar).text,
                      json_string_at(bar, "reason")[0] ? ": " : "", json_string_at(bar, "reason"));
    json_decref(listing);
    return true;
}

bool bars_take_back(const struct arguments *arguments, struct session *session, struct error *err)
{
    json_t *reply;
    int64_t id;

    if (!value_parse_between("the bar's number", arguments->operands[1], 1, ID_MAX, &id, err))
        return error_recode(err, ERR_USAGE);
    if (!http_post(session->http, word_printf("/bars/%" PRId64 "/lift", id).text, json_object(),
                   &reply, err))
        return false;
    if (flag_given(arguments, "json"))
        json_print(reply);
    log_line("Lifted bar %" PRId64
             ". Its devices get work within a minute; what was withdrawn stays so.",
             id);
    json_decref(reply);
    return true;
}
