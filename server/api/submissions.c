#include "db/bundles.h"
#include "server/api/api.h"
#include "server/schedule/submission.h"

static bool begin(struct schedule *schedule, void *batch, struct error *err)
{
    return submission_begin(schedule, batch, err);
}

bool api_submission_begin(struct request *request, struct error *err)
{
    struct batch_row batch = {.account_id = request->caller.account_id, .quorum = QUORUM_DEFAULT};
    const json_t *json = request->json;
    struct bundle_row bundle;
    const char *name;
    struct db *db;

    if (!json_get_string(json, "name", &name, err) ||
        !json_get_hash(json, "bundle", &bundle.sha256, err) ||
        (json_has(json, "quorum") &&
         !json_get_int(json, "quorum", 1, QUORUM_MOST, &batch.quorum, err)))
        return false;
    if (!text_is_name(name))
        return error_set(err, ERR_INVALID, "\"name\" must be " NAME_RULE);
    if (!server_reader(request->server, &db, err) ||
        !db_bundle_of_hash(db, &bundle.sha256, &bundle, err))
        return false;
    text_copy_printable(batch.name, sizeof batch.name, name);
    batch.bundle_id = bundle.id;
    return writer_run(request->server->writer, begin, &batch, err) &&
           reply_json(request, 201, json_pack("{sI}", "submission", (json_int_t)batch.id));
}

static bool find_submission(struct request *request, struct db **db, struct batch_row *batch,
                            struct error *err)
{
    return request_part_id(request, 0, &batch->id, err) &&
           server_reader(request->server, db, err) &&
           (db_batch_get(*db, batch->id, batch, err) ||
            (err->code == ERR_NOT_FOUND &&
             error_set(err, ERR_NOT_FOUND, "there is no such submission")));
}

static bool add(struct schedule *schedule, void *piece, struct error *err)
{
    return submission_add(schedule, piece, err);
}

bool api_submission_add(struct request *request, struct error *err)
{
    const struct manifest *manifest;
    struct batch_row batch;
    struct db *db;

    if (!find_submission(request, &db, &batch, err) ||
        !catalog_get(request->server->catalog, db, batch.bundle_id, &manifest, err))
        return false;
    struct piece piece = {.batch_id = batch.id};
    const bool ok =
        submission_check_piece(&manifest->app, request->json, &piece, err) &&
        writer_run(request->server->writer, add, &piece, err) &&
        reply_json(request, 200,
                   json_pack("{sI}", "next", (json_int_t)piece.first_number + piece.unit_count));
    arena_free(&piece.arena);
    return ok;
}

static bool open_batch(struct schedule *schedule, void *context, struct error *err)
{
    const struct batch_row *batch = context;

    return submission_open(schedule, batch->id, batch->unit_count, err);
}

bool api_submission_open(struct request *request, struct error *err)
{
    struct batch_row batch;
    json_t *description;
    struct db *db;

    return find_submission(request, &db, &batch, err) &&
           json_get_integer(request->json, "units", 1, BATCH_MAX_UNITS, &batch.unit_count, err) &&
           writer_run(request->server->writer, open_batch, &batch, err) &&
           db_batch_get(db, batch.id, &batch, err) &&
           api_describe_batch(request->server, db, &batch, &description, err) &&
           reply_json(request, 200, description);
}
