#include "common/clock.h"
#include "server/api/api.h"
#include "server/schedule/obstacle.h"

#define BATCHES_PER_PAGE 100

bool api_find_batch(struct request *request, struct db **db, struct batch_row *batch,
                    const struct manifest **manifest, struct error *err)
{
    if (!server_reader(request->server, db, err))
        return false;
    if (!db_batch_named(*db, request->parts[0], batch, err))
        return err->code == ERR_NOT_FOUND &&
               error_set(err, ERR_NOT_FOUND, "there is no batch called %s", request->parts[0]);
    return catalog_get(request->server->catalog, *db, batch->bundle_id, manifest, err);
}

bool api_describe_batch(struct server *server, struct db *db, const struct batch_row *batch,
                        json_t **json, struct error *err)
{
    const struct manifest *manifest;
    struct obstacle obstacle;

    if (!catalog_get(server->catalog, db, batch->bundle_id, &manifest, err) ||
        !obstacle_find(db, &server->policy, batch, manifest, &obstacle, err))
        return false;
    json_t *units =
        json_pack("{sI sI sI sI}", "total", (json_int_t)batch->unit_count, "valid",
                  (json_int_t)batch->valid_count, "failed", (json_int_t)batch->failed_count, "open",
                  (json_int_t)(batch->unit_count - batch->valid_count - batch->failed_count));
    json_t *waiting = obstacle.reason ? json_pack("{ss so}", "reason", obstacle.reason, "detail",
                                                  json_printable(obstacle.detail))
                                      : json_null();
    *json = json_pack("{ss ss ss sI so si so so ss? ss ss?}", "name", batch->name, "state",
                      batch_state_names[batch->state], "app", batch->app, "version",
                      (json_int_t)batch->version, "bundle", json_from_hash(&manifest->id), "quorum",
                      batch->quorum, "units", units, "waiting", waiting, "last_problem",
                      batch->last_problem[0] ? batch->last_problem : NULL, "submitted",
                      clock_format(batch->opened_ms).text, "finished",
                      batch->done_ms ? clock_format(batch->done_ms).text : NULL);
    return true;
}

bool api_batch(struct request *request, struct error *err)
{
    const struct manifest *manifest;
    struct batch_row batch;
    json_t *description;
    struct db *db;

    return api_find_batch(request, &db, &batch, &manifest, err) &&
           api_describe_batch(request->server, db, &batch, &description, err) &&
           reply_json(request, 200, description);
}

/* Newest first. *next is left 0 if there are no more. */
static bool list_batches(struct server *server, int64_t before, json_t *list, int64_t *next,
                         struct error *err)
{
    struct batch_row batch;
    json_t *description;
    struct db *db;

    if (!server_reader(server, &db, err))
        return false;
    for (; db_batch_before(db, before, &batch, err); before = batch.id) {
        if (json_array_size(list) == BATCHES_PER_PAGE) {
            *next = before;
            return true;
        }
        if (!api_describe_batch(server, db, &batch, &description, err))
            return false;
        json_array_append_new(list, description);
    }
    return err->code == ERR_NOT_FOUND;
}

bool api_batches(struct request *request, struct error *err)
{
    int64_t before = ID_MAX, next = 0;
    json_t *list = json_array();
    const bool ok = request_query_number(request, "before", 1, ID_MAX, &before, err) &&
                    list_batches(request->server, before, list, &next, err) &&
                    reply_json(request, 200,
                               json_pack("{sO so}", "batches", list, "next",
                                         next ? json_integer(next) : json_null()));

    json_decref(list);
    return ok;
}
