#include "workunits/bundle.h"

#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "workunits/password.h"

static bool read_manifest(const char *folder, struct bundle *bundle, struct error *err)
{
    const struct path path = path_join(folder, MANIFEST_FILE);

    bundle->folder = path_printf("%s", folder);
    return file_read(path.text, MANIFEST_MAX_BYTES, &bundle->text, err) &&
           (manifest_parse(&bundle->text, &bundle->manifest, err) ||
            error_prefix(err, "%s", path.text));
}

static bool check_files(const struct bundle *bundle, struct error *err)
{
    for (int i = 0; i < bundle->manifest->file_count; i++) {
        const struct bundle_file *file = &bundle->manifest->files[i];
        const struct path path = path_join(bundle->folder.text, file->name);
        int fd;

        if (!hash_open_checked(path.text, path.text, &file->ref, &fd, err))
            return false;
        close(fd);
    }
    return true;
}

bool bundle_open(const char *folder, const struct build_options *options, struct bundle *bundle,
                 struct error *err)
{
    const struct path signature = path_join(folder, SIGNATURE_FILE);

    if (!file_exists(path_join(folder, MANIFEST_FILE).text))
        return bundle_build(folder, options, bundle, err);
    return read_manifest(folder, bundle, err) && check_files(bundle, err) &&
           (!file_exists(signature.text) ||
            file_read(signature.text, SIGNATURE_MAX_BYTES, &bundle->signature, err));
}

bool bundle_sign(struct bundle *bundle, const char *key_path, struct error *err)
{
    struct secret_key key;

    if (!minisign_read_secret(key_path, password_for_key, &key, err))
        return false;
    text_clear(&bundle->signature);
    minisign_sign(&key, &bundle->text,
                  word_printf("lull bundle %s", bundle->manifest->app.name).text,
                  &bundle->signature);
    explicit_bzero(&key, sizeof key);
    return true;
}

bool bundle_check_trusted(const struct bundle *bundle, const struct trust *trust, struct error *err)
{
    struct manifest *manifest;

    if (!bundle->signature.size)
        return error_set(err, ERR_INVALID,
                         "the bundle is not signed: give the project's root.key with --key, or a "
                         "publisher's key");
    const bool ok = trust_admit_bundle(trust, clock_wall_ms(), &bundle->text, &bundle->signature,
                                       &manifest, err);
    manifest_free(manifest);
    return ok;
}

/* Removes only what an earlier bundle listed, so that nothing of the user's own is lost. */
static bool clear_folder(const char *folder, struct error *err)
{
    struct bundle earlier = {0};

    if (folder_is_empty(folder))
        return true;
    const bool is_bundle =
        !file_exists(path_join(folder, APP_FILE).text) && read_manifest(folder, &earlier, err);
    for (int i = 0; is_bundle && i < earlier.manifest->file_count; i++)
        unlink(path_join(folder, earlier.manifest->files[i].name).text);
    if (is_bundle)
        unlink(path_join(folder, SIGNATURE_FILE).text);
    bundle_close(&earlier);
    return is_bundle ||
           error_set(err, ERR_CONFLICT,
                     "%s holds files that are not a bundle; choose a new or empty folder", folder);
}

bool bundle_save(const struct bundle *bundle, const char *folder, struct error *err)
{
    const struct text *signature = &bundle->signature;
    bool ok = clear_folder(folder, err) && folder_make(folder, 0777, err) &&
              file_write(path_join(folder, MANIFEST_FILE).text, bundle->text.bytes,
                         bundle->text.size, 0644, err);

    for (int i = 0; ok && i < bundle->manifest->file_count; i++) {
        const char *name = bundle->manifest->files[i].name;

        ok =
            file_copy(path_join(bundle->folder.text, name).text, path_join(folder, name).text, err);
    }
    return ok && (!signature->size || file_write(path_join(folder, SIGNATURE_FILE).text,
                                                 signature->bytes, signature->size, 0644, err));
}

void bundle_close(struct bundle *bundle)
{
    if (bundle->is_scratch)
        folder_remove(bundle->folder.text);
    text_free(&bundle->text);
    text_free(&bundle->signature);
    manifest_free(bundle->manifest);
}
