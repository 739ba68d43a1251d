/* Files, both ways. A submitter's upload and a task's output differ only in their destination. */
#include <inttypes.h>
#include <stdlib.h>

#include "db/bundles.h"
#include "server/api/api.h"
#include "server/files/store.h"

struct upload {
    struct file_ref file; /* a submitter's has the size -1 until a PUT gives it */
    int64_t task_id;      /* or 0 */
    const char *output;
    struct word staging_name;
    bool is_complete;
    struct staged staged;
};

bool api_reply_stored(struct request *request, const struct file_ref *file, struct error *err)
{
    return reply_file(request, store_path(request->server->folder, &file->sha256).text, err);
}

bool api_upload_direct(struct request *request, struct error *err)
{
    (void)request;
    return error_set(err, ERR_CONFLICT, "this project keeps its files in its own folder");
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
    return db_file_size(db, &hash, &size_bytes, err) &&
           reply_file(request, store_path(request->server->folder, &hash).text, err);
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
    upload->file.size_bytes = unit_buffer_bytes(&manifest->app, &unit, buffer);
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
    return upload->is_complete || err->code == ERR_NOT_FOUND;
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
    upload->staging_name = hash_format(&upload->file.sha256);
    upload->is_complete = db_file_size(db, &upload->file.sha256, &size_bytes, err);
    upload->file.size_bytes = upload->is_complete ? size_bytes : -1;
    return upload->is_complete || err->code == ERR_NOT_FOUND;
}

static bool reply_state(struct request *request, int64_t received_bytes, bool is_complete)
{
    return reply_json(
        request, 200,
        json_pack("{sI sb}", "received", (json_int_t)received_bytes, "complete", is_complete));
}

static bool is_intact(const struct server *server, const struct file_ref *file)
{
    struct error unused;
    int fd;
    const bool ok =
        hash_open_checked(store_path(server->folder, &file->sha256).text, "", file, &fd, &unused);

    file_close(&fd);
    return ok;
}

bool api_upload_state(struct request *request, struct error *err)
{
    struct upload upload = {0};

    if (!find_upload(request, &upload, err))
        return false;
    /* So that publishing or submitting again mends a file that the disk has lost or damaged. */
    if (upload.is_complete && !upload.task_id)
        upload.is_complete = is_intact(request->server, &upload.file);
    return reply_state(request,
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
    if (!upload->task_id) {
        upload->file.size_bytes =
            request->declared_bytes < 0 ? -1 : offset + request->declared_bytes;
        if (!request_query_number(request, "size", 0, FILE_MAX_BYTES, &upload->file.size_bytes,
                                  err))
            return false;
        if (upload->file.size_bytes < 0 || upload->file.size_bytes > FILE_MAX_BYTES)
            return error_set(err, ERR_INVALID,
                             "an upload needs a Content-Length or ?size=, of at most %s",
                             word_bytes(FILE_MAX_BYTES).text);
    }
    return check_fits(upload, offset + GREATER(request->declared_bytes, 0), err) &&
           staged_open(request->server->folder, upload->staging_name.text, offset, &upload->staged,
                       err);
}

static bool record_upload(struct schedule *schedule, void *context, struct error *err)
{
    const struct upload *upload = context;

    return db_file_add(schedule->db, &upload->file, schedule->wall_ms, err) &&
           (!upload->task_id || db_task_file_add(schedule->db, upload->task_id, upload->output,
                                                 &upload->file.sha256, err));
}

bool api_upload_finish(struct request *request, struct error *err)
{
    struct upload *upload = request->state;
    const bool is_whole = upload->staged.size_bytes == upload->file.size_bytes;
    const bool ok = !is_whole || (staged_finish(request->server->folder, &upload->staged,
                                                &upload->file.sha256, err) &&
                                  writer_run(request->server->writer, record_upload, upload, err));

    /* Now, so that the lock has gone by the time that the next piece comes. */
    staged_close(&upload->staged);
    return ok && reply_state(request, upload->staged.size_bytes, is_whole);
}
