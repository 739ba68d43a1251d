/* The list of apps, and a batch's bundle for whoever may read the batch. */
#include "db/apps.h"

#include "common/clock.h"
#include "server/api/api.h"

static json_t *app_json(const struct app_card *app)
{
    return json_pack("{ss sI so so ss ss?}", "app", app->latest.app, "version",
                     (json_int_t)app->latest.version, "bundle", json_from_hash(&app->latest.sha256),
                     "description", json_printable(app->description), "published",
                     clock_format(app->published_ms).text, "distrust",
                     app->distrust[0] ? app->distrust : NULL);
}

/* `last` is left empty if there are no more. */
static bool list_apps(struct server *server, const char *after, int64_t limit, json_t *list,
                      char last[NAME_BYTES], struct error *err)
{
    struct app_card app;
    struct db *db;

    if (!server_reader(server, &db, err))
        return false;
    for (; db_app_after(db, after, &app, err); after = last) {
        if ((int64_t)json_array_size(list) == limit)
            return true;
        json_array_append_new(list, app_json(&app));
        text_copy_printable(last, NAME_BYTES, app.latest.app);
    }
    last[0] = '\0';
    return err->code == ERR_NOT_FOUND;
}

bool api_apps(struct request *request, struct error *err)
{
    const char *after = request_query(request, "after");
    int64_t limit = PAGE_USUAL_ROWS;
    char last[NAME_BYTES] = "";
    json_t *list = json_array();
    const bool ok = request_query_number(request, "limit", 1, PAGE_MAX_ROWS, &limit, err) &&
                    list_apps(request->server, after ? after : "", limit, list, last, err) &&
                    reply_json(request, 200,
                               json_pack("{sO ss?}", "apps", list, "next", last[0] ? last : NULL));

    json_decref(list);
    return ok;
}

bool api_batch_bundle(struct request *request, struct error *err)
{
    const char *name = request->parts[1];
    const struct manifest *manifest;
    struct batch_row batch;
    struct db *db;

    if (!api_find_batch(request, &db, &batch, &manifest, err))
        return false;
    if (text_equal(name, MANIFEST_FILE) || text_equal(name, SIGNATURE_FILE))
        return api_reply_bundle_text(request, db, batch.bundle_id, name, err);
    const struct bundle_file *file = manifest_find_file(manifest, name);
    if (file)
        return api_reply_stored(request, &file->ref, err) && reply_save_as(request, name);
    return error_set(err, ERR_NOT_FOUND,
                     "the bundle of %s has no file called %s; " MANIFEST_FILE " lists them",
                     batch.name, name);
}
