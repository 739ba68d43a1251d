#include "common/clock.h"
#include "db/runs.h"
#include "server/api/api.h"
#include "server/api/trust.h"
#include "server/schedule/distrust.h"
#include "server/schedule/runs.h"

struct publication {
    struct text text, signature;
    struct manifest *manifest;
    struct bundle_row row;
    struct trust trust;     /* that it was checked against */
    bool is_only_signature; /* it is not to become the app's latest version */
    bool is_new, is_signed_again;
};

static json_t *describe(const struct bundle_row *bundle)
{
    return json_pack("{ss sI so}", "app", bundle->app, "version", (json_int_t)bundle->version,
                     "bundle", json_from_hash(&bundle->sha256));
}

static bool check_uploaded(struct db *db, const struct manifest *manifest, struct error *err)
{
    for (const struct bundle_file *file = manifest->files;
         file < manifest->files + manifest->file_count; file++) {
        int64_t size_bytes;
        const bool is_stored = db_file_size(db, &file->ref.sha256, &size_bytes, err);

        if (!is_stored && err->code != ERR_NOT_FOUND)
            return false;
        if (!is_stored || size_bytes != file->ref.size_bytes)
            return error_set(err, ERR_INVALID, "the manifest's %s has not been uploaded",
                             file->name);
    }
    return true;
}

/* Agents from before trust files run only what the root key has signed, so that signature stays. */
static bool is_better(const struct publication *publication, const struct text *stored,
                      const char *distrust)
{
    const struct trust *trust = &publication->trust;
    const struct public_key *former = trust_find_signer(trust, stored);

    return distrust[0] ||
           (former != &trust->root && former != trust_find_signer(trust, &publication->signature));
}

static bool sign_again(struct schedule *schedule, struct publication *publication,
                       struct error *err)
{
    const struct hash *id = &publication->manifest->id;
    struct bundle_row *row = &publication->row;
    char distrust[DISTRUST_BYTES];
    struct text stored = {0};

    if (!db_bundle_of_hash(schedule->db, id, row, err))
        return err->code == ERR_NOT_FOUND && !publication->is_only_signature;
    const bool ok = db_bundle_texts(schedule->db, row->id, NULL, &stored, err) &&
                    db_bundle_distrust(schedule->db, row->id, distrust, err);
    publication->is_signed_again = ok && is_better(publication, &stored, distrust);
    /* All of a bundle's versions have one signature. */
    if (ok && !publication->is_signed_again) {
        text_clear(&publication->signature);
        text_add(&publication->signature, text_string(&stored), stored.size);
    }
    text_free(&stored);
    return ok && (!publication->is_signed_again ||
                  (db_bundle_sign_again(schedule->db, id, &publication->signature, err) &&
                   trust_review_batches(schedule, err)));
}

static bool add_version(struct schedule *schedule, struct publication *publication,
                        struct error *err)
{
    const struct manifest *manifest = publication->manifest;
    struct bundle_row *row = &publication->row;

    *row = (struct bundle_row){0};
    if (!db_bundle_of_app(schedule->db, manifest->app.name, row, err) && err->code != ERR_NOT_FOUND)
        return false;
    publication->is_new = !hash_equal(&row->sha256, &manifest->id);
    if (!publication->is_new)
        return true;
    row->version++;
    row->sha256 = manifest->id;
    text_copy_printable(row->app, sizeof row->app, manifest->app.name);
    return check_uploaded(schedule->db, manifest, err) &&
           db_bundle_add(schedule->db, row, manifest, &publication->text, &publication->signature,
                         schedule->wall_ms, err);
}

static bool publish(struct schedule *schedule, void *context, struct error *err)
{
    struct publication *publication = context;

    return api_check_trust_unchanged(schedule->db, trust_serial(&publication->trust), err) &&
           sign_again(schedule, publication, err) &&
           (publication->is_only_signature || add_version(schedule, publication, err)) &&
           (!runs_own_bundle(publication->manifest) ||
            db_bundle_note_run(schedule->db, publication->row.id, schedule->wall_ms, err));
}

bool api_publish(struct request *request, struct error *err)
{
    struct publication publication = {0};
    struct db *db;
    const bool ok =
        json_get_whole_text(request->json, "manifest", MANIFEST_MAX_BYTES, &publication.text,
                            err) &&
        json_get_whole_text(request->json, "signature", SIGNATURE_MAX_BYTES, &publication.signature,
                            err) &&
        (!json_has(request->json, "only_signature") ||
         json_get_bool(request->json, "only_signature", &publication.is_only_signature, err)) &&
        server_reader(request->server, &db, err) && db_trust_load(db, &publication.trust, err) &&
        trust_admit_bundle(&publication.trust, clock_wall_ms(), &publication.text,
                           &publication.signature, &publication.manifest, err) &&
        writer_run(request->server->writer, publish, &publication, err);

    if (ok) {
        json_t *reply = describe(&publication.row);

        json_object_set_new(reply, "changed", json_boolean(publication.is_new));
        if (publication.is_signed_again)
            json_object_set_new(reply, "signed_again", json_true());
        reply_json(request, publication.is_new ? 201 : 200, reply);
    }
    text_free(&publication.text);
    text_free(&publication.signature);
    manifest_free(publication.manifest);
    trust_free(&publication.trust);
    return ok;
}

bool api_app(struct request *request, struct error *err)
{
    struct bundle_row bundle;
    struct db *db;

    if (!server_reader(request->server, &db, err))
        return false;
    if (db_bundle_of_app(db, request->parts[0], &bundle, err))
        return reply_json(request, 200, describe(&bundle));
    return err->code == ERR_NOT_FOUND &&
           error_set(err, ERR_NOT_FOUND, "no app called %s has been published", request->parts[0]);
}

bool api_reply_bundle_text(struct request *request, struct db *db, int64_t bundle_id,
                           const char *name, struct error *err)
{
    const bool wants_manifest = text_equal(name, MANIFEST_FILE);
    struct text text = {0};
    const bool ok =
        db_bundle_texts(db, bundle_id, wants_manifest ? &text : NULL, wants_manifest ? NULL : &text,
                        err) &&
        reply_bytes(request, wants_manifest ? "application/json" : "text/plain; charset=utf-8",
                    text.bytes, text.size);

    text_free(&text);
    return ok;
}

bool api_bundle_part(struct request *request, struct error *err)
{
    const char *name = request->parts[1];
    struct bundle_row bundle;
    bool is_allowed = true;
    struct db *db;

    if (!text_equal(name, MANIFEST_FILE) && !text_equal(name, SIGNATURE_FILE))
        return error_set(err, ERR_NOT_FOUND,
                         "only " MANIFEST_FILE " and " SIGNATURE_FILE
                         " are here; a bundle's other files are under /files");
    return request_part_hash(request, 0, &bundle.sha256, err) &&
           server_reader(request->server, &db, err) &&
           (request->caller.role != TOKEN_HOST ||
            db_host_needs_bundle(db, request->caller.host_id, &bundle.sha256, &is_allowed, err)) &&
           (is_allowed ||
            error_set(err, ERR_FORBIDDEN, "no task that this host holds needs that bundle")) &&
           db_bundle_of_hash(db, &bundle.sha256, &bundle, err) &&
           api_reply_bundle_text(request, db, bundle.id, name, err);
}
