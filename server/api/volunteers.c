/* The leaderboard, and each volunteer's page. Anyone may read them. */
#include "db/volunteers.h"

#include <stdlib.h>

#include "common/clock.h"
#include "server/api/api.h"

#define MOST_DEVICES 100
#define MOST_BATCHES 50

static json_t *score_json(const struct score *score, const char *name, int rank)
{
    return json_pack("{so sI so sI sI}", "rank", api_integer_or_null(rank), "id",
                     (json_int_t)score->account_id, "name", json_printable(name), "credit",
                     (json_int_t)score->credit, "tasks", (json_int_t)score->agreed_count);
}

static bool add_placings(struct db *db, const struct ranking_page *page, json_t *list,
                         struct error *err)
{
    char name[NAME_BYTES];

    for (int i = 0; i < page->count; i++) {
        const struct placing *placing = &page->placings[i];

        if (!db_account_name(db, placing->score.account_id, name, err))
            return false;
        json_array_append_new(list, score_json(&placing->score, name, placing->rank));
    }
    return true;
}

bool api_leaderboard(struct request *request, struct error *err)
{
    struct ranking_page page = {0};
    struct db *db;

    if (!api_query_page(request, ID_MAX, &page.first, &page.most, err) ||
        !server_reader(request->server, &db, err))
        return false;
    json_t *list = json_array();
    page.placings = memory_new((size_t)page.most, sizeof *page.placings);
    const bool ok = db_begin_reading(db, err) &&
                    ranking_read(request->server->ranking, db, clock_monotonic_ms(), &page, err) &&
                    add_placings(db, &page, list, err);
    const int64_t end = page.first + page.count;

    db_rollback(db);
    if (ok)
        reply_json(request, 200,
                   json_pack("{sO si so}", "accounts", list, "total", page.total, "next",
                             api_integer_or_null(end < page.total ? end : 0)));
    json_decref(list);
    free(page.placings);
    return ok;
}

static bool add_devices(struct db *db, int64_t account_id, json_t *page, struct error *err)
{
    struct volunteer_device devices[MOST_DEVICES];
    bool has_more;
    int count;

    if (!db_volunteer_devices(db, account_id, devices, MOST_DEVICES, &count, &has_more, err))
        return false;
    json_t *list = json_array();
    for (const struct volunteer_device *device = devices; device < devices + count; device++)
        json_array_append_new(
            list, json_pack("{sI ss so sI sI sb}", "device", (json_int_t)device->id, "kind",
                            device_kind_names[device->kind], "model", json_printable(device->model),
                            "credit", (json_int_t)device->credit, "tasks",
                            (json_int_t)device->agreed_count, "online", device->is_online));
    json_object_update_new(page, json_pack("{so sb}", "devices", list, "more_devices", has_more));
    return true;
}

static bool add_batches(struct db *db, int64_t account_id, json_t *page, struct error *err)
{
    struct contribution parts[MOST_BATCHES];
    struct batch_row batch;
    json_t *list = json_array();
    int count;

    json_object_set_new(page, "batches", list);
    if (!db_volunteer_batches(db, account_id, parts, MOST_BATCHES, &count, err))
        return false;
    for (const struct contribution *part = parts; part < parts + count; part++) {
        if (!db_batch_get(db, part->batch_id, &batch, err))
            return false;
        json_array_append_new(list, json_pack("{ss ss ss sI sI}", "name", batch.name, "app",
                                              batch.app, "state", batch_state_names[batch.state],
                                              "tasks", (json_int_t)part->agreed_count, "credit",
                                              (json_int_t)part->agreed_count * batch.credit));
    }
    return true;
}

static bool describe(struct server *server, struct db *db, int64_t id, json_t *page,
                     struct error *err)
{
    struct volunteer_row volunteer;
    const struct score *score = &volunteer.score;
    int rank, total;

    if (!db_volunteer_get(db, id, &volunteer, err))
        return false;
    const int64_t ranked_credit = volunteer.is_barred ? 0 : score->credit;
    if (!ranking_find(server->ranking, db, clock_monotonic_ms(), ranked_credit, &rank, &total, err))
        return false;
    json_object_update_new(page, score_json(score, volunteer.name, ranked_credit ? rank : 0));
    json_object_update_new(page, json_pack("{si ss}", "ranked", total, "joined",
                                           clock_format(volunteer.created_ms).text));
    return add_devices(db, id, page, err) && add_batches(db, id, page, err);
}

bool api_account(struct request *request, struct error *err)
{
    struct db *db;
    int64_t id;

    if (!request_part_id(request, 0, &id, err) || !server_reader(request->server, &db, err))
        return false;
    json_t *page = json_object();
    const bool ok = db_begin_reading(db, err) && describe(request->server, db, id, page, err);

    db_rollback(db);
    if (ok)
        return reply_json(request, 200, page);
    json_decref(page);
    return false;
}
