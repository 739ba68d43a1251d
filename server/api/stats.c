/* The project's totals and their history, for anyone. They name no batch, account or host. */
#include <math.h>

#include "common/clock.h"
#include "db/history.h"
#include "db/totals.h"
#include "server/api/api.h"

#define MOST_MODELS 50
/* The rate is that of about the last minute. */
#define RATE_POINTS 7

json_t *api_rate_json(double per_second)
{
    const double scale = per_second > 0 ? pow(10, GREATER(2 - floor(log10(per_second)), 0)) : 1;

    return json_real(round(per_second * scale) / scale);
}

static json_t *presence_json(struct presence presence)
{
    return json_pack("{sI sI}", "online", (json_int_t)presence.online, "registered",
                     (json_int_t)presence.registered);
}

static json_t *models_json(const struct model_row *models, int count)
{
    json_t *list = json_array();

    for (int i = 0; i < count; i++) {
        json_t *model = json_pack("{so ss}", "model", json_printable(models[i].name), "kind",
                                  device_kind_names[models[i].kind]);

        json_object_update_new(model, presence_json(models[i].devices));
        json_array_append_new(list, model);
    }
    return list;
}

static double units_per_second(const struct history *hour, int64_t wall_ms)
{
    const int first = hour->count - RATE_POINTS;
    const int64_t since_ms = hour->first_ms + 1000 * hour->step_seconds * first;
    int64_t units = 0;

    for (int i = first; i < hour->count; i++)
        units += hour->points[i].units;
    return 1000 * (double)units / (double)(wall_ms - since_ms);
}

bool api_stats(struct request *request, struct error *err)
{
    const int64_t wall_ms = clock_wall_ms();
    struct model_row models[MOST_MODELS];
    struct history hour;
    struct totals totals;
    struct db *db;
    int count;

    if (!server_reader(request->server, &db, err))
        return false;
    const bool ok = db_begin_reading(db, err) && db_totals_get(db, &totals, err) &&
                    db_models(db, models, MOST_MODELS, &count, err) &&
                    db_history_get(db, SPAN_HOUR, wall_ms, &hour, err);
    db_rollback(db);
    return ok &&
           reply_json(request, 200,
                      json_pack("{sI so so s{sI sI} so sI so}", "accounts",
                                (json_int_t)totals.volunteers, "hosts", presence_json(totals.hosts),
                                "devices", presence_json(totals.devices), "units", "valid",
                                (json_int_t)totals.valid_count, "open",
                                (json_int_t)totals.open_count, "units_per_second",
                                api_rate_json(units_per_second(&hour, wall_ms)), "credit",
                                (json_int_t)totals.credit, "models", models_json(models, count)));
}

static json_t *points_json(const struct history *history)
{
    json_t *list = json_array();

    for (int i = 0; i < history->count; i++) {
        const struct point *point = &history->points[i];

        json_array_append_new(
            list,
            json_pack("{ss sI sI sI sI}", "time",
                      clock_format(history->first_ms + 1000 * history->step_seconds * i).text,
                      "units", (json_int_t)point->units, "credit", (json_int_t)point->credit,
                      "hosts", (json_int_t)point->hosts, "devices", (json_int_t)point->devices));
    }
    return list;
}

bool api_stats_history(struct request *request, struct error *err)
{
    struct history history;
    int span = SPAN_HOUR;
    struct db *db;

    return api_query_choice(request, "span", span_names, &span, err) &&
           server_reader(request->server, &db, err) &&
           db_history_get(db, span, clock_wall_ms(), &history, err) &&
           reply_json(request, 200,
                      json_pack("{ss sI so}", "span", span_names[span], "step_seconds",
                                (json_int_t)history.step_seconds, "points", points_json(&history)));
}
