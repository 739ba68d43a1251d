/* Hosts and their devices' records; referees and pardons. */
#include "db/hosts.h"

#include <stdlib.h>

#include "common/clock.h"
#include "server/api/api.h"
#include "server/schedule/bars.h"

static const char *const standing_names[] = {"new", "established", "proven", "referee"};

/* Start from {0}, and end with close_view. All that it reads is of one moment. */
struct view {
    struct db *db;
    struct project_row project;
    struct bar_row *bars;
    int bar_count;
};

static bool open_view(struct request *request, struct view *view, struct error *err)
{
    return server_reader(request->server, &view->db, err) && db_begin_reading(view->db, err) &&
           db_project_get(view->db, &view->project, err) &&
           db_bars(view->db, &view->bars, &view->bar_count, err);
}

static void close_view(struct view *view)
{
    if (view->db)
        db_rollback(view->db);
    free(view->bars);
}

static json_t *device_json(const struct view *view, const struct host_card *host,
                           const struct device_row *row, const struct record *record)
{
    const struct bar_row *bar = bars_match(view->bars, view->bar_count, &host->row, &row->device);
    const int64_t rest_ms = GREATER(record->rest_clock - view->project.now_clock, 0);
    json_t *json = device_to_json(&row->device);

    json_object_update_new(
        json,
        json_pack("{sI sb ss sI sI sI sI sI sI si so}", "device", (json_int_t)row->id, "present",
                  row->is_present, "standing",
                  record->probation_left ? "probation" : standing_names[standing_of(record)],
                  "agreed", (json_int_t)record->agreed_count, "streak", (json_int_t)record->streak,
                  "credit", (json_int_t)record->credit, "caught", (json_int_t)record->caught_count,
                  "probation_left", (json_int_t)record->probation_left, "rest_seconds",
                  (json_int_t)(rest_ms + 999) / 1000, "allowance", standing_allowance(record),
                  "bar", bar ? json_integer(bar->id) : json_null()));
    return json;
}

static bool add_host(const struct view *view, const struct host_card *host, json_t *list,
                     struct error *err)
{
    struct device_row *rows = memory_new(HOST_MAX_KNOWN_DEVICES, sizeof *rows);
    json_t *devices = json_array();
    struct record record;
    int count;
    bool ok = db_devices_of_host(view->db, host->row.id, rows, &count, err);

    for (int i = 0; ok && i < count && (ok = db_record_get(view->db, rows[i].id, &record, err));
         i++)
        json_array_append_new(devices, device_json(view, host, &rows[i], &record));
    json_array_append_new(
        list,
        json_pack("{sI so so sI so sb sb sb sI ss ss? so}", "host", (json_int_t)host->row.id,
                  "name", json_printable(host->name), "account", json_printable(host->account),
                  "account_id", (json_int_t)host->row.origin.account_id, "version",
                  json_printable(host->version), "online", host->row.is_online, "referee",
                  host->is_referee, "revoked", host->row.is_revoked, "leased_tasks",
                  (json_int_t)host->leased_count, "joined", clock_format(host->joined_ms).text,
                  "seen", host->seen_ms ? clock_format(host->seen_ms).text : NULL, "devices",
                  devices));
    free(rows);
    return ok;
}

static bool read_filter(const struct request *request, struct db *db, struct host_filter *filter,
                        struct error *err)
{
    static const char *const truths[] = {"false", "true", NULL};
    const char *name = request_query(request, "account");
    struct account_row account = {0};
    int online = -1;
    const bool ok = api_query_true(request, "probation", &filter->is_on_probation, err) &&
                    api_query_true(request, "referee", &filter->is_referee, err) &&
                    api_query_choice(request, "online", truths, &online, err) &&
                    (!name || db_account_named(db, name, &account, err));

    filter->account_id = account.id;
    filter->name = request_query(request, "name");
    filter->asks_online = online >= 0;
    filter->is_online = online > 0;
    return ok;
}

/* *next is left 0 if there are no more. */
static bool list_hosts(struct request *request, const struct view *view, json_t *list,
                       int64_t *next, struct error *err)
{
    struct host_filter filter = {0};
    struct host_card host;
    int64_t after;
    int limit;

    if (!api_query_page(request, ID_MAX, &after, &limit, err) ||
        !read_filter(request, view->db, &filter, err))
        return false;
    for (; db_host_after(view->db, after, &filter, &host, err); after = host.row.id) {
        if (!host.row.id || (int64_t)json_array_size(list) == limit) {
            *next = host.row.id ? after : 0;
            return true;
        }
        if (!add_host(view, &host, list, err))
            return false;
    }
    return false;
}

bool api_hosts(struct request *request, struct error *err)
{
    struct view view = {0};
    json_t *list = json_array();
    int64_t next = 0;
    const bool ok =
        open_view(request, &view, err) && list_hosts(request, &view, list, &next, err) &&
        reply_json(request, 200,
                   json_pack("{sO so}", "hosts", list, "next", api_integer_or_null(next)));

    json_decref(list);
    close_view(&view);
    return ok;
}

bool api_host(struct request *request, struct error *err)
{
    struct view view = {0};
    struct host_card host;
    json_t *list = json_array();
    int64_t id;
    const bool ok = request_part_id(request, 0, &id, err) && open_view(request, &view, err) &&
                    db_host_after(view.db, id - 1, &(struct host_filter){0}, &host, err) &&
                    (host.row.id == id || error_set(err, ERR_NOT_FOUND, "there is no such host")) &&
                    add_host(&view, &host, list, err) &&
                    reply_json(request, 200, json_incref(json_array_get(list, 0)));

    json_decref(list);
    close_view(&view);
    return ok;
}

static bool appoint(struct schedule *schedule, void *id, struct error *err)
{
    return bars_set_referee(schedule, *(int64_t *)id, true, err);
}

static bool dismiss(struct schedule *schedule, void *id, struct error *err)
{
    return bars_set_referee(schedule, *(int64_t *)id, false, err);
}

static bool pardon(struct schedule *schedule, void *id, struct error *err)
{
    return bars_pardon(schedule, *(int64_t *)id, err);
}

static bool change_host(struct request *request, change_function *apply, struct error *err)
{
    int64_t id;

    return request_part_id(request, 0, &id, err) &&
           writer_run(request->server->writer, apply, &id, err) && api_host(request, err);
}

bool api_host_referee(struct request *request, struct error *err)
{
    return change_host(request, appoint, err);
}

bool api_host_unreferee(struct request *request, struct error *err)
{
    return change_host(request, dismiss, err);
}

bool api_host_pardon(struct request *request, struct error *err)
{
    return change_host(request, pardon, err);
}
