/* Barring devices by model, driver, host or account. */
#include "server/schedule/bars.h"

#include <inttypes.h>
#include <stdlib.h>

#include "common/clock.h"
#include "db/hosts.h"
#include "server/api/api.h"

#define LEAST_DRIVER 1000
#define GREATEST_DRIVER 1000000

static bool describe(struct db *db, const struct bar_row *bar, json_t *list, struct error *err)
{
    const struct suspects *barred = &bar->suspects;
    char account[NAME_BYTES];

    if (barred->account_id && !db_account_name(db, barred->account_id, account, err))
        return false;
    json_array_append_new(list,
                          json_pack("{so* so* so* so* so* so ss*}", "bar",
                                    bar->id ? json_integer(bar->id) : NULL, "model",
                                    barred->model[0] ? json_printable(barred->model) : NULL,
                                    "driver", barred->driver ? json_integer(barred->driver) : NULL,
                                    "host", barred->host_id ? json_integer(barred->host_id) : NULL,
                                    "account", barred->account_id ? json_printable(account) : NULL,
                                    "reason", json_printable(bar->reason), "created",
                                    bar->id ? clock_format(bar->created_ms).text : NULL));
    return true;
}

bool api_bars(struct request *request, struct error *err)
{
    json_t *list = json_array();
    struct bar_row *bars = NULL;
    struct db *db;
    int count;
    bool ok = server_reader(request->server, &db, err) && db_bars(db, &bars, &count, err);

    for (int i = 0; ok && i < count; i++)
        ok = describe(db, &bars[i], list, err);
    ok = ok && reply_json(request, 200, json_pack("{sO}", "bars", list));
    json_decref(list);
    free(bars);
    return ok;
}

/* One that was cut short, or left empty, would bar other devices than were meant. */
static bool read_text(const json_t *json, const char *key, char *text, size_t size,
                      struct error *err)
{
    const size_t length = json_string_length(json_object_get(json, key));

    return !json_has(json, key) ||
           (json_get_text(json, key, text, size, err) &&
            ((length > 0 && length < size) ||
             error_set(err, ERR_INVALID, "%s must have 1 to %zu bytes", key, size - 1)));
}

static bool read_bar(struct db *db, const json_t *json, struct bar_row *bar, struct error *err)
{
    static const char *const keys[] = {"model",  "driver",  "host", "account",
                                       "reason", "dry_run", NULL};
    struct suspects *barred = &bar->suspects;
    struct account_row account = {0};
    struct host_row host;
    const bool ok =
        json_check_keys(json, keys, err) &&
        read_text(json, "model", barred->model, sizeof barred->model, err) &&
        read_text(json, "reason", bar->reason, sizeof bar->reason, err) &&
        (!json_has(json, "driver") ||
         json_get_int(json, "driver", LEAST_DRIVER, GREATEST_DRIVER, &barred->driver, err)) &&
        (!json_has(json, "host") ||
         (json_get_integer(json, "host", 1, ID_MAX, &barred->host_id, err) &&
          db_host_get(db, barred->host_id, &host, err))) &&
        (!json_has(json, "account") ||
         (read_text(json, "account", account.name, sizeof account.name, err) &&
          db_account_named(db, json_string_at(json, "account"), &account, err)));

    barred->account_id = account.id;
    return ok &&
           (barred->model[0] || barred->driver || barred->host_id || barred->account_id ||
            error_set(err, ERR_INVALID, "a bar needs a model, a driver, a host or an account"));
}

static bool add(struct schedule *schedule, void *bar, struct error *err)
{
    return bars_add(schedule, bar, err);
}

static bool reply_bar(struct request *request, struct db *db, const struct bar_row *bar,
                      struct error *err)
{
    json_t *list = json_array();
    struct text note = {0};
    int64_t count, reports = 0;
    const bool ok = describe(db, bar, list, err) &&
                    db_devices_count_suspects(db, &bar->suspects, &count, err) &&
                    (bar->id || db_tasks_count_suspects(db, &bar->suspects, &reports, err));

    if (ok) {
        json_t *json = json_incref(json_array_get(list, 0));

        json_add_text(&note, json);
        api_note(request, "%s%s", bar->id ? "" : "a dry run of ", note.bytes);
        json_object_set_new(json, "devices", json_integer(count));
        if (!bar->id)
            json_object_set_new(json, "reports", json_integer(reports));
        reply_json(request, 200, json);
    }
    json_decref(list);
    text_free(&note);
    return ok;
}

bool api_bar_add(struct request *request, struct error *err)
{
    struct bar_row bar = {0};
    bool is_dry = false;
    struct db *db;

    return server_reader(request->server, &db, err) && read_bar(db, request->json, &bar, err) &&
           (!json_has(request->json, "dry_run") ||
            json_get_bool(request->json, "dry_run", &is_dry, err)) &&
           (is_dry || writer_run(request->server->writer, add, &bar, err)) &&
           reply_bar(request, db, &bar, err);
}

static bool lift(struct schedule *schedule, void *id, struct error *err)
{
    return bars_lift(schedule, *(int64_t *)id, err);
}

bool api_bar_lift(struct request *request, struct error *err)
{
    int64_t id;

    return request_part_id(request, 0, &id, err) &&
           writer_run(request->server->writer, lift, &id, err) &&
           reply_json(request, 200, json_pack("{sI sb}", "bar", (json_int_t)id, "lifted", true));
}
