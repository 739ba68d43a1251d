#include <inttypes.h>

#include "db/bundles.h"
#include "db/runs.h"
#include "server/api/access.h"
#include "server/api/api.h"
#include "server/api/terms.h"
#include "server/api/trust.h"
#include "server/schedule/labels.h"
#include "server/schedule/runs.h"
#include "server/schedule/submission.h"

struct beginning {
    const struct token_row *caller;
    struct batch_row *batch;
    struct account_set only;
    json_t *label_names; /* or NULL */
};

/* Opening checks this too, but by then everything has been sent. */
static bool check_labels_fit(struct db *db, const struct beginning *beginning, struct error *err)
{
    struct batch_row target;

    return beginning->batch->if_exists != IF_EXISTS_APPEND ||
           (db_batch_named(db, beginning->batch->name, &target, err) &&
            labels_check_known(db, target.id, beginning->label_names, err));
}

static bool begin(struct schedule *schedule, void *context, struct error *err)
{
    const struct beginning *beginning = context;

    return terms_check(schedule->db, beginning->caller, beginning->batch, &beginning->only, err) &&
           (!beginning->batch->is_run ||
            db_bundle_note_run(schedule->db, beginning->batch->bundle_id, schedule->wall_ms,
                               err)) &&
           submission_begin(schedule, beginning->batch, err) &&
           check_labels_fit(schedule->db, beginning, err) &&
           db_batch_add_accounts(schedule->db, beginning->batch->id, &beginning->only, err);
}

static bool read_choices(const json_t *json, struct batch_row *batch, struct error *err)
{
    int if_exists = IF_EXISTS_REFUSE;
    bool has_trial = true;
    const bool ok =
        (!json_has(json, "quorum") ||
         json_get_int(json, "quorum", 1, QUORUM_MOST, &batch->quorum, err)) &&
        (!json_has(json, "priority") ||
         json_get_int(json, "priority", -PRIORITY_MOST, PRIORITY_MOST, &batch->priority, err)) &&
        (!json_has(json, "units") ||
         json_get_integer(json, "units", 1, BATCH_MAX_UNITS, &batch->unit_count, err)) &&
        (!json_has(json, "credit") ||
         json_get_integer(json, "credit", 1, BATCH_MAX_CREDIT, &batch->credit, err)) &&
        (!json_has(json, "tolerance") ||
         tolerance_from_json(json_object_get(json, "tolerance"), &batch->tolerance, err)) &&
        (!json_has(json, "trial") || json_get_bool(json, "trial", &has_trial, err)) &&
        (!json_has(json, "public") || json_get_bool(json, "public", &batch->is_public, err)) &&
        (!json_has(json, "adaptive") ||
         json_get_bool(json, "adaptive", &batch->is_adaptive, err)) &&
        (!json_has(json, "if_exists") ||
         json_get_choice(json, "if_exists", if_exists_names, &if_exists, err));

    batch->trial_units = has_trial;
    batch->if_exists = if_exists;
    return ok && (!batch->is_adaptive || batch->quorum > 1 ||
                  error_set(err, ERR_INVALID,
                            "adaptive needs a quorum of 2 or more: at 1, nothing is checked"));
}

/* A run goes ahead of other work, so it is kept to one unit on the hosts of one account. */
static bool read_run(const json_t *json, const struct manifest *manifest,
                     const struct beginning *beginning, struct error *err)
{
    struct batch_row *batch = beginning->batch;

    batch->is_run = runs_own_bundle(manifest);
    if (!batch->is_run)
        return !json_has(json, "host") ||
               error_set(err, ERR_INVALID, "only a run may be kept to one \"host\"");
    batch->trial_units = 0;
    if (batch->quorum != 1 || batch->is_adaptive || batch->if_exists != IF_EXISTS_REFUSE ||
        beginning->only.count != 1)
        return error_set(
            err, ERR_INVALID,
            "the program called %s is that of \"lull run\": it runs once, at quorum 1, "
            "and only on one account's hosts",
            manifest->app.name);
    return !json_has(json, "host") ||
           json_get_integer(json, "host", 0, ID_MAX, &batch->host_id, err);
}

static bool read_label_names(const json_t *json, const struct app *app, json_t **names,
                             struct error *err)
{
    return !json_has(json, "label_columns") ||
           (json_get_array(json, "label_columns", LABELS_MOST, names, err) &&
            label_check_names(app, *names, err));
}

bool api_submission_begin(struct request *request, struct error *err)
{
    struct batch_row batch = {
        .account_id = request->caller.account_id, .quorum = QUORUM_DEFAULT, .credit = 1};
    struct beginning beginning = {.caller = &request->caller, .batch = &batch};
    const json_t *json = request->json;
    const struct manifest *manifest;
    struct bundle_row bundle;
    const char *name;
    struct db *db;

    if (!json_get_string(json, "name", &name, err) ||
        !json_get_hash(json, "bundle", &bundle.sha256, err) || !read_choices(json, &batch, err))
        return false;
    if (!text_is_name(name))
        return error_set(err, ERR_INVALID, "\"name\" must be " NAME_RULE);
    if (!server_reader(request->server, &db, err) ||
        !terms_read_only(db, json, &beginning.only, err) ||
        !db_bundle_of_hash(db, &bundle.sha256, &bundle, err) ||
        !api_check_trusted(db, &bundle, err) ||
        !catalog_get(request->server->catalog, db, bundle.id, &manifest, err) ||
        !read_run(json, manifest, &beginning, err) ||
        !read_label_names(json, &manifest->app, &beginning.label_names, err))
        return false;
    text_copy_printable(batch.name, sizeof batch.name, name);
    batch.bundle_id = bundle.id;
    return writer_run(request->server->writer, begin, &beginning, err) &&
           reply_json(request, 201,
                      json_pack("{sI si si si si}", "submission", (json_int_t)batch.id, "most_rows",
                                piece_most_rows(app_input_count(&manifest->app)), "only_count",
                                beginning.only.count, "most_name_bytes", INPUT_NAME_MAX_BYTES,
                                "most_labels", LABELS_MOST));
}

static bool find_submission(struct request *request, struct db **db, struct batch_row *batch,
                            struct error *err)
{
    if (!request_part_id(request, 0, &batch->id, err) || !server_reader(request->server, db, err))
        return false;
    const bool exists = db_batch_get(*db, batch->id, batch, err);
    if (exists ? access_steers(&request->caller, batch) : err->code != ERR_NOT_FOUND)
        return exists;
    return error_set(err, ERR_NOT_FOUND, "there is no such submission");
}

/* In the words of submission_add, which checks again that each is stored. */
static bool check_inputs(struct db *db, const struct token_row *caller, const struct piece *piece,
                         struct error *err)
{
    if (caller->role == TOKEN_ADMIN)
        return true;
    for (int i = 0; i < piece->unit_count * piece->input_count; i++) {
        const struct file_ref *input = &piece->inputs[i];
        bool has_file;

        if (!access_has_file(db, caller, input, &has_file, err))
            return false;
        if (!has_file)
            return error_set(err, ERR_INVALID,
                             "unit %" PRId64 ": no file of %" PRId64
                             " bytes with the SHA-256 %s has been uploaded",
                             piece->first_number + i / piece->input_count, input->size_bytes,
                             hash_format(&input->sha256).text);
    }
    return true;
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
        piece_read(&manifest->app, request->json, &piece, err) &&
        check_inputs(db, &request->caller, &piece, err) &&
        writer_run(request->server->writer, add, &piece, err) &&
        reply_json(request, 200,
                   json_pack("{sI}", "next", (json_int_t)piece.first_number + piece.unit_count));
    piece_free(&piece);
    return ok;
}

struct finishing {
    const struct token_row *caller;
    struct opening *opening;
};

/* Its name may have been taken since it began. */
static bool open_batch(struct schedule *schedule, void *context, struct error *err)
{
    const struct finishing *finishing = context;
    struct batch_row submission;
    struct account_set only;

    return db_batch_get(schedule->db, finishing->opening->submission_id, &submission, err) &&
           (submission.state != BATCH_FILLING ||
            (db_batch_accounts(schedule->db, submission.id, &only, err) &&
             terms_check(schedule->db, finishing->caller, &submission, &only, err))) &&
           (!submission.is_run || submission.unit_count == 1 ||
            error_set(err, ERR_INVALID, "a run has one unit")) &&
           submission_open(schedule, finishing->opening, err) &&
           (!submission.is_run || runs_wake_hosts(schedule, submission.id, err));
}

bool api_submission_open(struct request *request, struct error *err)
{
    struct batch_row batch;
    struct db *db;

    if (!find_submission(request, &db, &batch, err))
        return false;
    api_note(request, "%s, %s of %s%s", batch.name, word_count(batch.unit_count, "unit").text,
             batch.app, batch.is_public ? ", public" : "");
    struct opening opening = {.submission_id = batch.id};
    return json_get_integer(request->json, "units", 1, BATCH_MAX_UNITS, &opening.unit_count, err) &&
           writer_run(request->server->writer, open_batch,
                      &(struct finishing){&request->caller, &opening}, err) &&
           api_reply_batch(request, opening.batch_id,
                           json_pack("{sI sb}", "first_unit", (json_int_t)opening.first_number,
                                     "repeated", opening.is_repeat),
                           err);
}
