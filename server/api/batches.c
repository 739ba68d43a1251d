#include <math.h>
#include <stdlib.h>

#include "common/clock.h"
#include "db/access.h"
#include "db/bars.h"
#include "db/progress.h"
#include "server/api/access.h"
#include "server/api/api.h"
#include "server/api/hearsay.h"
#include "server/api/terms.h"

bool api_find_batch(struct request *request, struct db **db, struct batch_row *batch,
                    const struct manifest **manifest, struct error *err)
{
    return server_reader(request->server, db, err) &&
           access_find_batch(*db, &request->caller, request->parts[0], batch, err) &&
           catalog_get(request->server->catalog, *db, batch->bundle_id, manifest, err);
}

static json_t *units_json(const struct batch_row *batch)
{
    const json_int_t undecided = batch->unit_count - batch->valid_count - batch->failed_count,
                     cancelled = batch->state == BATCH_CANCELLED ? undecided : 0;

    return json_pack("{sI sI sI sI sI}", "total", (json_int_t)batch->unit_count, "valid",
                     (json_int_t)batch->valid_count, "failed", (json_int_t)batch->failed_count,
                     "open", undecided - cancelled, "cancelled", cancelled);
}

static json_t *waiting_json(const struct obstacle *obstacle, bool is_insider)
{
    if (!obstacle->reason)
        return json_null();
    return json_pack("{ss so}", "reason", obstacle->reason, "detail",
                     (is_insider ? json_printable : hearsay_of_obstacle)(obstacle->detail));
}

static json_t *problem_json(const struct batch_row *batch, bool is_insider)
{
    if (!batch->last_problem[0])
        return json_null();
    return (is_insider ? json_printable : hearsay_of_problem)(batch->last_problem);
}

/* A batch that waits has no end in sight, whatever its rate has been. */
static json_t *pace_json(const struct batch_row *batch, double per_second, bool is_waiting)
{
    const double open = (double)(batch->unit_count - batch->valid_count - batch->failed_count);

    return json_pack("{so so}", "units_per_second", api_rate_json(per_second), "seconds_left",
                     per_second > 0 && !is_waiting
                         ? json_integer((json_int_t)fmin(ceil(open / per_second), INT32_MAX))
                         : json_null());
}

static bool describe(const struct request *request, struct db *db, struct census *census,
                     const struct batch_row *batch, json_t **json, struct error *err)
{
    const bool is_insider = access_is_insider(&request->caller, batch);
    const struct word opened = clock_format(batch->opened_ms);
    const struct server *server = request->server;
    const struct manifest *manifest;
    struct obstacle obstacle;
    struct recall_row recall;
    double per_second = 0;

    if (!db_recall_next(db, 0, &recall, err) ||
        !catalog_get(server->catalog, db, batch->bundle_id, &manifest, err) ||
        !survey_find_obstacle(server->survey, db, census, batch, manifest, &obstacle, err) ||
        (batch->state == BATCH_RUNNING &&
         !db_batch_rate(db, batch, clock_wall_ms(), &per_second, err)))
        return false;
    *json = json_pack(
        "{ss ss sb ss sI so si si so sI so so ss ss ss?}", "name", batch->name, "state",
        batch_state_names[batch->state], "on_trial", batch->trial_units > 0, "app", batch->app,
        "version", (json_int_t)batch->version, "bundle", json_from_hash(&manifest->id), "quorum",
        batch->quorum, "priority", batch->priority, "units", units_json(batch), "leased_tasks",
        (json_int_t)batch->leased_count, "waiting", waiting_json(&obstacle, is_insider),
        "last_problem", problem_json(batch, is_insider), "created", opened.text, "submitted",
        opened.text, "finished", batch->done_ms ? clock_format(batch->done_ms).text : NULL);
    json_object_update_new(*json, pace_json(batch, per_second, obstacle.reason));
    json_object_update_new(
        *json, json_pack("{so? sI sI sb}", "tolerance", tolerance_to_json(batch->tolerance),
                         "credit", (json_int_t)batch->credit, "withdrawn",
                         (json_int_t)batch->withdrawn_count, "rechecking", recall.id != 0));
    if (terms_describe(db, batch, *json, err))
        return true;
    json_decref(*json);
    return false;
}

bool api_reply_batch(struct request *request, int64_t batch_id, json_t *extra, struct error *err)
{
    struct census census = {0};
    struct batch_row batch;
    json_t *description;
    struct db *db;

    if (!server_reader(request->server, &db, err)) {
        json_decref(extra);
        return false;
    }
    /* Of one moment, or a recall could end between the reading of the batch and that of itself. */
    const bool ok =
        db_begin_reading(db, err) && db_batch_get(db, batch_id, &batch, err) &&
        (batch.opened_ms || error_set(err, ERR_GONE, "%s has been deleted", batch.name)) &&
        describe(request, db, &census, &batch, &description, err);

    db_rollback(db);
    if (ok && extra)
        json_object_update(description, extra);
    json_decref(extra);
    census_free(&census);
    return ok && reply_json(request, 200, description);
}

bool api_batch(struct request *request, struct error *err)
{
    const struct manifest *manifest;
    struct batch_row batch;
    struct db *db;

    return api_find_batch(request, &db, &batch, &manifest, err) &&
           api_reply_batch(request, batch.id, NULL, err);
}

/* One step along an index that holds only what `viewer` lists. */
static bool find_before(struct db *db, const struct token_row *viewer, int64_t before,
                        struct batch_row *batch, struct error *err)
{
    int64_t id;

    if (access_sees_all(viewer))
        return db_batch_before(db, before, batch, err);
    return (access_sees_own(viewer)
                ? db_batch_of_account_before(db, viewer->account_id, before, &id, err)
                : db_batch_public_before(db, before, &id, err)) &&
           db_batch_get(db, id, batch, err);
}

/* Newest first. *next is left 0 if there are no more. */
static bool list_batches(const struct request *request, const struct token_row *viewer,
                         struct census *census, int64_t before, json_t *list, int64_t *next,
                         struct error *err)
{
    struct batch_row batch;
    json_t *description;
    struct db *db;

    if (!server_reader(request->server, &db, err))
        return false;
    for (; find_before(db, viewer, before, &batch, err); before = batch.id) {
        if (json_array_size(list) == PAGE_USUAL_ROWS) {
            *next = before;
            return true;
        }
        if (!describe(request, db, census, &batch, &description, err))
            return false;
        json_array_append_new(list, description);
    }
    return err->code == ERR_NOT_FOUND;
}

bool api_batches(struct request *request, struct error *err)
{
    int64_t before = ID_MAX, next = 0;
    const struct token_row stranger = {.role = TOKEN_NONE};
    struct census census = {0};
    bool only_public;

    if (!api_query_true(request, "public", &only_public, err))
        return false;
    json_t *list = json_array();
    const bool ok =
        request_query_number(request, "before", 1, ID_MAX, &before, err) &&
        list_batches(request, only_public ? &stranger : &request->caller, &census, before, list,
                     &next, err) &&
        reply_json(request, 200,
                   json_pack("{sO so}", "batches", list, "next", api_integer_or_null(next)));

    json_decref(list);
    census_free(&census);
    return ok;
}
