#include <inttypes.h>
#include <string.h>

#include "workunits/columns.h"
#include "workunits/commands.h"
#include "workunits/session.h"

static bool fetch_apps(struct session *session, json_t *apps, struct error *err)
{
    struct word after = {""};
    bool ok;

    do {
        json_t *page = NULL;

        ok = http_get(
            session->http,
            path_printf("/apps?limit=1000%s%s", after.text[0] ? "&after=" : "", after.text).text,
            &page, err);
        const char *next = json_string_at(page, "next");
        json_array_extend(apps, json_object_get(page, "apps"));
        ok = ok && (!next[0] || session_check_name("an app", next, err));
        after = word_printf("%s", text_equal(next, after.text) ? "" : next);
        json_decref(page);
    } while (ok && after.text[0]);
    return ok;
}

static void print_apps(const json_t *apps)
{
    json_t *app;
    size_t i;

    if (json_array_size(apps) == 0) {
        command_print("No app has been published yet.");
        return;
    }
    struct columns *table = columns_open_stdout();
    columns_add_row(table, (const char *[]){"app", "version", "published", "bundle", NULL});
    json_array_foreach(apps, i, app)
        columns_add_row(table, (const char *[]){
                                   json_string_at(app, "app"),
                                   word_printf("%" PRId64, json_integer_at(app, "version")).text,
                                   json_string_at(app, "published"),
                                   word_printf("%.12s", json_string_at(app, "bundle")).text, NULL});
    columns_finish(table, "--json shows all in full.");
    json_array_foreach(apps, i, app)
        if (json_string_at(app, "distrust")[0])
            command_print("Hosts do not run %s: %s.", json_string_at(app, "app"),
                          json_string_at(app, "distrust"));
}

static bool run(const struct arguments *arguments, struct error *err)
{
    json_t *reply = json_pack("{s[]}", "apps"), *apps = json_object_get(reply, "apps");
    struct session session = {0};
    const bool ok = session_open(arguments, &session, err) && fetch_apps(&session, apps, err);

    if (ok && flag_given(arguments, "json"))
        json_print(reply);
    else if (ok)
        print_apps(apps);
    json_decref(reply);
    session_close(&session);
    return ok;
}

static const struct flag flags[] = {JSON_FLAG, {0}};

const struct command apps_command = {
    "apps", "", 0, 0, "List the published apps, each with its latest version", flags, run};
