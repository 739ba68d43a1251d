/* Files, both ways. A submitter's upload and a task's output differ only in their destination. */
#include <inttypes.h>
#include <stdlib.h>

#include "db/access.h"
#include "db/bundles.h"
#include "db/files.h"
#include "server/api/access.h"
#include "server/api/api.h"
#include "server/files/landing.h"
#include "server/files/relay.h"

struct upload {
    struct file_ref file; /* the size is -1 until a request gives it, unless the manifest does */
    int64_t least_bytes, most_bytes;
    int64_t task_id;    /* or 0 */
    int64_t account_id; /* a submitter's */
    const char *output;
    struct word staging_name;
    bool is_complete;
    struct staged staged;    /* if it comes through the server, */
    struct landing *landing; /* or else this */
};

static bool offers_direct(const struct server *server)
{
    return store_bucket(server->store) && s3_is_direct(store_bucket(server->store));
}

static bool refer_to_store(struct request *request, const struct file_ref *file)
{
    const struct s3 *bucket = store_bucket(request->server->store);
    json_t *url = s3_url_for_client(
        bucket, &(struct s3_call){"GET", .key = store_key(&file->sha256).text}, 0);

    reply_json(request, MHD_HTTP_TEMPORARY_REDIRECT,
               json_pack("{sO ss}", "url", url, "authority", s3_authority(bucket)));
    MHD_add_response_header(request->response, "Location", json_string_value(url));
    json_decref(url);
    return true;
}

bool api_reply_stored(struct request *request, const struct file_ref *file, struct error *err)
{
    const struct server *server = request->server;
    int64_t is_direct = 0;

    if (!request_query_number(request, "direct", 0, 1, &is_direct, err))
        return false;
    if (!store_bucket(server->store))
        return reply_file(request, store_path(server->folder, &file->sha256).text, err);
    return is_direct && offers_direct(server) ? refer_to_store(request, file)
                                              : relay_reply(request, file, err);
}

bool api_file(struct request *request, struct error *err)
{
    bool is_allowed = true;
    int64_t size_bytes;
    struct hash hash;
    struct db *db;

    if (!request_part_hash(request, 0, &hash, err) || !server_reader(request->server, &db, err) ||
        (request->caller.role == TOKEN_HOST &&
         !db_host_needs_file(db, request->caller.host_id, &hash, &is_allowed, err)))
        return false;
    if (!is_allowed)
        return error_set(err, ERR_FORBIDDEN, "no task that this host holds needs that file");
    return (request->caller.role == TOKEN_HOST
                ? db_file_size(db, &hash, &size_bytes, err)
                : access_find_file(db, &request->caller, &hash, &size_bytes, err)) &&
           api_reply_stored(request, &(struct file_ref){hash, size_bytes}, err);
}

static bool find_output_size(struct server *server, struct db *db, int64_t unit_id,
                             struct upload *upload, struct error *err)
{
    const struct manifest *manifest;
    struct unit_row row = {0};
    struct batch_row batch;
    struct unit unit;
    const bool ok = catalog_of_unit(server->catalog, db, unit_id, &batch, &manifest, err) &&
                    db_unit_get(db, unit_id, &row, err) &&
                    unit_parse(&manifest->app, row.spec.bytes, &unit, err) &&
                    (row.state == UNIT_OPEN ||
                     error_set(err, ERR_FORBIDDEN, "that task's unit has been settled"));

    text_free(&row.spec);
    if (!ok)
        return false;
    const int buffer = app_find_buffer(&manifest->app, upload->output);
    if (buffer < 0 || manifest->app.buffers[buffer].role != ROLE_OUTPUT ||
        unit_buffer_bytes(&manifest->app, &unit, buffer) <= INLINE_MAX_BYTES)
        return error_set(err, ERR_NOT_FOUND, "that task has no output file called %s",
                         upload->output);
    const bool is_bounded = manifest->app.buffers[buffer].is_bounded;
    upload->most_bytes = unit_buffer_bytes(&manifest->app, &unit, buffer);
    upload->least_bytes = is_bounded ? INLINE_MAX_BYTES + 1 : upload->most_bytes;
    upload->file.size_bytes = is_bounded ? -1 : upload->most_bytes;
    return true;
}

/* One staging name and one stored file for each output, so a host can fill no more than its tasks
 * were given room for. */
static bool find_task_upload(struct request *request, struct db *db, struct upload *upload,
                             struct error *err)
{
    struct task_row task = {0};
    struct hash stored;

    upload->output = request->parts[1];
    if (!request_part_id(request, 0, &upload->task_id, err) ||
        !request_part_hash(request, 2, &upload->file.sha256, err) ||
        (!db_task_get(db, upload->task_id, &task, err) && err->code != ERR_NOT_FOUND))
        return false;
    if (task.host_id != request->caller.host_id ||
        (task.state != TASK_LEASED && task.state != TASK_EXPIRED))
        return error_set(err, ERR_FORBIDDEN, "this host does not hold that task");
    if (!find_output_size(request->server, db, task.unit_id, upload, err))
        return false;
    upload->staging_name = word_printf("%" PRId64 "-%s", upload->task_id, upload->output);
    upload->is_complete = db_task_file_get(db, upload->task_id, upload->output, &stored, err);
    if (upload->is_complete && !hash_equal(&stored, &upload->file.sha256))
        return error_set(err, ERR_FORBIDDEN,
                         "another file has already been uploaded for that output");
    return upload->is_complete ? db_file_size(db, &stored, &upload->file.size_bytes, err)
                               : err->code == ERR_NOT_FOUND;
}

static bool find_upload(struct request *request, struct upload *upload, struct error *err)
{
    int64_t size_bytes;
    struct db *db;

    if (!server_reader(request->server, &db, err))
        return false;
    if (request->caller.role == TOKEN_HOST)
        return find_task_upload(request, db, upload, err);
    if (!request_part_hash(request, 0, &upload->file.sha256, err))
        return false;
    upload->account_id = request->caller.account_id;
    upload->most_bytes = FILE_MAX_BYTES;
    upload->staging_name = hash_format(&upload->file.sha256);
    /* Or else one could finish another's upload with its last byte, and call the file its own. */
    if (request->caller.role != TOKEN_ADMIN)
        upload->staging_name =
            word_printf("%.64s-%" PRId64, upload->staging_name.text, upload->account_id);
    upload->is_complete =
        access_find_file(db, &request->caller, &upload->file.sha256, &size_bytes, err);
    upload->file.size_bytes = upload->is_complete ? size_bytes : -1;
    return upload->is_complete || err->code == ERR_NOT_FOUND;
}

static bool reply_state(struct request *request, int64_t received_bytes, bool is_complete)
{
    json_t *state =
        json_pack("{sI sb}", "received", (json_int_t)received_bytes, "complete", is_complete);

    if (!is_complete && offers_direct(request->server))
        json_object_set_new(state, "direct", json_true());
    return reply_json(request, 200, state);
}

static bool loosen(struct schedule *schedule, void *context, struct error *err)
{
    const struct upload *upload = context;

    return db_file_loosen(schedule->db, &upload->file.sha256, schedule->now_clock, err);
}

static bool renew(struct schedule *schedule, void *context, struct error *err)
{
    struct upload *upload = context;

    upload->is_complete =
        db_file_size(schedule->db, &upload->file.sha256, &upload->file.size_bytes, err);
    return upload->is_complete ? loosen(schedule, upload, err) : err->code == ERR_NOT_FOUND;
}

/* A submitter who hears that a file is here will not send it, so it must stay a while. And it is
 * read, so that publishing or submitting again mends one that the store has lost or damaged. */
static bool confirm_stored(struct request *request, struct upload *upload, struct error *err)
{
    if (!upload->is_complete || upload->task_id)
        return true;
    if (!writer_run(request->server->writer, renew, upload, err))
        return false;
    if (!upload->is_complete || store_check(request->server->store, &upload->file, err))
        return true;
    upload->is_complete = false;
    return err->code != ERR_BUSY || relay_store_failed(request, err);
}

bool api_upload_state(struct request *request, struct error *err)
{
    struct upload upload = {0};

    return find_upload(request, &upload, err) && confirm_stored(request, &upload, err) &&
           reply_state(request,
                       upload.is_complete
                           ? upload.file.size_bytes
                           : staged_size(request->server->folder, upload.staging_name.text),
                       upload.is_complete);
}

static void free_upload(void *state)
{
    staged_close(&((struct upload *)state)->staged);
    free(state);
}

static bool check_fits(const struct upload *upload, int64_t end, struct error *err)
{
    return end <= upload->file.size_bytes ||
           error_set(err, ERR_TOO_LARGE, "that is more than the file's %" PRId64 " bytes",
                     upload->file.size_bytes);
}

static bool take_bytes(struct request *request, const char *bytes, size_t size, struct error *err)
{
    struct upload *upload = request->state;

    return check_fits(upload, upload->staged.size_bytes + (int64_t)size, err) &&
           staged_add(&upload->staged, bytes, size, err);
}

bool api_upload_prepare(struct request *request, struct error *err)
{
    struct upload *upload = request_new_state(request, sizeof *upload, free_upload);
    int64_t offset = 0;

    request->sink = take_bytes;
    if (!find_upload(request, upload, err) ||
        !request_query_number(request, "offset", 0, FILE_MAX_BYTES, &offset, err))
        return false;
    if (!upload->task_id || upload->file.size_bytes < 0) {
        upload->file.size_bytes =
            request->declared_bytes < 0 ? -1 : offset + request->declared_bytes;
        if (!request_query_number(request, "size", 0, FILE_MAX_BYTES, &upload->file.size_bytes,
                                  err))
            return false;
        if (upload->file.size_bytes < upload->least_bytes ||
            upload->file.size_bytes > upload->most_bytes)
            return error_set(err, ERR_INVALID,
                             "an upload needs a Content-Length or ?size=, of at most %s",
                             word_bytes(upload->most_bytes).text);
    }
    return check_fits(upload, offset + GREATER(request->declared_bytes, 0), err) &&
           staged_open(request->server->folder, upload->staging_name.text, offset, &upload->staged,
                       err);
}

static bool record_upload(struct schedule *schedule, void *context, struct error *err)
{
    const struct upload *upload = context;
    struct task_row task;

    /* Its batch may have been deleted meanwhile. */
    if (upload->task_id && !db_task_get(schedule->db, upload->task_id, &task, err))
        return err->code == ERR_NOT_FOUND &&
               error_set(err, ERR_FORBIDDEN, "this host does not hold that task");
    return db_file_add(schedule->db, &upload->file, schedule->wall_ms, err) &&
           (upload->task_id ? db_task_file_add(schedule->db, upload->task_id, upload->output,
                                               &upload->file.sha256, err)
                            : db_account_add_file(schedule->db, upload->account_id,
                                                  &upload->file.sha256, err) &&
                                  loosen(schedule, context, err));
}

/* For a file that has been verified. It is loosened first, so that the sweeper will find its bytes
 * if the server stops before they are recorded. */
static bool keep(struct request *request, struct upload *upload, struct error *err)
{
    struct server *server = request->server;

    store_claim(server->store, &upload->file.sha256, true);
    const bool ok =
        writer_run(server->writer, loosen, upload, err) &&
        ((upload->landing ? landing_store(upload->landing, err)
                          : staged_store(server->store, &upload->staged, &upload->file, err)) ||
         relay_store_failed(request, err)) &&
        writer_run(server->writer, record_upload, upload, err);
    store_release(server->store, &upload->file.sha256);
    return ok;
}

bool api_upload_finish(struct request *request, struct error *err)
{
    struct upload *upload = request->state;
    const bool is_whole = upload->staged.size_bytes == upload->file.size_bytes;
    const bool ok = !is_whole || (staged_verify(&upload->staged, &upload->file, err) &&
                                  keep(request, upload, err));

    /* Now, so that the lock has gone by the time that the next piece comes. */
    staged_close(&upload->staged);
    return ok && reply_state(request, upload->staged.size_bytes, is_whole);
}

static bool take_size(const struct request *request, struct upload *upload, struct error *err)
{
    return json_get_integer(request->json, "size", GREATER(upload->least_bytes, 1),
                            upload->most_bytes, &upload->file.size_bytes, err);
}

static bool land(struct request *request, struct upload *upload, struct error *err)
{
    struct error unused;
    json_t *plan;

    if (!landing_advance(upload->landing, &upload->file, &plan, err))
        return relay_store_failed(request, err);
    if (plan)
        return reply_json(request, 200, plan);
    if (!keep(request, upload, err))
        return false;
    /* If this fails, the sweeper tries again. */
    landing_remove(upload->landing, &unused);
    return reply_state(request, upload->file.size_bytes, true);
}

bool api_upload_direct(struct request *request, struct error *err)
{
    struct landing landing = {0};
    struct upload upload = {.landing = &landing};

    if (!offers_direct(request->server))
        return error_set(err, ERR_CONFLICT, "this project takes files only through its server");
    if (!find_upload(request, &upload, err) || !confirm_stored(request, &upload, err))
        return false;
    if (upload.is_complete)
        return reply_state(request, upload.file.size_bytes, true);
    const bool ok = take_size(request, &upload, err) &&
                    landing_open(request->server->store, upload.staging_name.text, &landing, err) &&
                    land(request, &upload, err);
    landing_close(&landing);
    return ok;
}
