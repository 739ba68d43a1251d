/* Hosts are sent a bundle's files. So a manifest that names a file by its hash alone would be a way
 * to read it, and a submitter must have sent the bytes. */
#include "server/api/access.h"
#include "server/api/api.h"

static bool check_files(struct request *request, const struct manifest *manifest, struct error *err)
{
    struct db *db;
    bool has_file;

    if (!server_reader(request->server, &db, err))
        return false;
    for (int i = 0; i < manifest->file_count; i++) {
        if (!access_has_file(db, &request->caller, &manifest->files[i].ref, &has_file, err))
            return false;
        if (!has_file)
            return error_set(err, ERR_INVALID, "the manifest's %s has not been uploaded",
                             manifest->files[i].name);
    }
    return true;
}

/* What is no manifest at all is left for api_publish to refuse. */
bool api_publish_own(struct request *request, struct error *err)
{
    const char *given = json_string_at(request->json, "manifest");
    struct manifest *manifest = NULL;
    struct text text = {0};
    bool ok = true;

    text_add_string(&text, given);
    if ((int64_t)text.size <= MANIFEST_MAX_BYTES && manifest_parse(&text, &manifest, err)) {
        api_note(request, "%s, bundle %s", manifest->app.name, hash_format(&manifest->id).text);
        ok = request->caller.role == TOKEN_ADMIN || check_files(request, manifest, err);
    }
    manifest_free(manifest);
    text_free(&text);
    return ok && api_publish(request, err);
}
