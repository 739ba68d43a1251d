/* An export's copy of the bundle, with the keys that check it. */
#include <unistd.h>

#include "common/log.h"
#include "common/transfer.h"
#include "workunits/export.h"

bool export_check_bundle(struct export_job *job, struct error *err)
{
    struct batch_view *view = &job->view;

    if (!session_follow_trust(&view->session, err) ||
        !batch_view_fetch_manifest(view, &job->manifest_text, &job->manifest, err) ||
        !batch_view_fetch_bundle_text(view, SIGNATURE_FILE, SIGNATURE_MAX_BYTES, &job->signature,
                                      err))
        return false;
    const struct trust *trust = &view->session.trust;
    job->signer = trust_find_signer(trust, &job->signature);
    if (job->signer &&
        !minisign_verify(job->signer, MANIFEST_FILE, &job->manifest_text, &job->signature, err))
        return false;
    /* The results are worth keeping all the same, and the export says this too. */
    const char *objection =
        trust_objection(trust, job->signer, &job->manifest->id, job->manifest->app.name);
    if (objection)
        log_line("Warning: the project no longer trusts the bundle of %s: %s.", view->name,
                 objection);
    return true;
}

/* An earlier export to this folder may have had what this one lacks. */
static bool write_or_remove(struct archive *archive, const char *name, const struct text *content,
                            struct error *err)
{
    if (content->size)
        return archive_write(archive, name, content, err);
    unlink(path_join(archive->folder, name).text);
    return true;
}

static bool write_key(struct archive *archive, const char *name, const struct public_key *key,
                      struct error *err)
{
    struct text content = {0};

    if (key)
        minisign_add_public(&content, key);
    const bool ok = write_or_remove(archive, name, &content, err);
    text_free(&content);
    return ok;
}

static bool write_trust(struct export_job *job, struct error *err)
{
    const struct trust *trust = &job->view.session.trust;
    const struct signed_trust source = trust->file ? trust->file->source : (struct signed_trust){0};
    struct archive *archive = &job->archive;

    return write_key(archive, "trust/root.pub", &trust->root, err) &&
           write_key(archive, "trust/signer.pub", job->signer, err) &&
           write_or_remove(archive, "trust/" TRUST_FILE, &source.text, err) &&
           write_or_remove(archive, "trust/" TRUST_FILE ".minisig", &source.signature, err) &&
           write_or_remove(archive, "trust/" TRUST_FILE ".successor.minisig",
                           &source.successor_signature, err);
}

static bool write_file(struct export_job *job, const struct bundle_file *file, struct error *err)
{
    const struct path name = path_join("bundle", file->name),
                      target = path_join(job->archive.folder, name.text),
                      source = path_printf("/batches/%s/bundle/%s", job->view.name, file->name);

    return (transfer_check(target.text, file->name, &(struct text){0}, &file->ref, err) ||
            session_download(job->view.session.http, source.text, &file->ref, target.text, err)) &&
           archive_list(&job->archive, name.text, &file->ref.sha256, err);
}

bool export_write_bundle(struct export_job *job, struct error *err)
{
    bool ok = archive_write(&job->archive, "bundle/" MANIFEST_FILE, &job->manifest_text, err) &&
              archive_write(&job->archive, "bundle/" SIGNATURE_FILE, &job->signature, err);

    for (int i = 0; ok && i < job->manifest->file_count; i++)
        ok = write_file(job, &job->manifest->files[i], err);
    return ok && write_trust(job, err);
}
