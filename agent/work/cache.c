#include "agent/work/cache.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/transfer.h"

/* A file this new may be about to be needed by a task that was not in the list. */
#define GRACE_SECONDS 2

struct path cache_path(const char *project_folder, const struct hash *sha256)
{
    return path_printf("%s/cache/%s", project_folder, hash_format(sha256).text);
}

static struct path locate(const void *project_folder, const char *name, const struct file_ref *ref)
{
    (void)name;
    return cache_path(project_folder, &ref->sha256);
}

struct file_locator cache_locator(const char *project_folder)
{
    return (struct file_locator){locate, project_folder};
}

static bool check_manifest(const struct trust *trust, const struct hash *id,
                           const struct text *text, const struct text *signature,
                           struct manifest **manifest, struct error *err)
{
    if (!trust_admit_bundle(trust, clock_wall_ms(), text, signature, manifest, err))
        return false;
    if (hash_equal(&(*manifest)->id, id))
        return true;
    error_record(err, ERR_UNTRUSTED, "the server sent the manifest of another bundle, %s",
                 hash_brief(&(*manifest)->id).text);
    manifest_free(*manifest);
    *manifest = NULL;
    return false;
}

static bool download_part(struct http *http, const struct hash *id, const char *name,
                          int64_t most_bytes, struct text *text, struct error *err)
{
    text_clear(text);
    return http_fetch(http,
                      (struct http_call){
                          .path = path_printf("/bundles/%s/%s", hash_format(id).text, name).text},
                      most_bytes, text, err) ||
           /* A wrong key or certificate on the way says nothing against the bundle. */
           (http_status(http) == 0 && error_recode(err, ERR_NETWORK));
}

bool cache_get_manifest(const char *project_folder, struct http *http, const struct trust *trust,
                        const struct hash *id, struct text *text, struct manifest **manifest,
                        struct public_key *signer, struct error *err)
{
    const struct path path = cache_path(project_folder, id),
                      signature_path = path_printf("%s.minisig", path.text);
    struct text signature = {0};
    const bool is_cached = file_read(path.text, MANIFEST_MAX_BYTES, text, err) &&
                           file_read(signature_path.text, SIGNATURE_MAX_BYTES, &signature, err) &&
                           check_manifest(trust, id, text, &signature, manifest, err);
    const bool ok =
        is_cached ||
        (download_part(http, id, MANIFEST_FILE, MANIFEST_MAX_BYTES, text, err) &&
         download_part(http, id, SIGNATURE_FILE, SIGNATURE_MAX_BYTES, &signature, err) &&
         check_manifest(trust, id, text, &signature, manifest, err) &&
         folder_make(path_parent(path.text).text, 0700, err) &&
         file_write(signature_path.text, signature.bytes, signature.size, 0600, err) &&
         file_write(path.text, text->bytes, text->size, 0600, err));

    if (ok)
        *signer = *trust_find_signer(trust, &signature);
    text_free(&signature);
    return ok;
}

bool cache_has(const char *project_folder, const struct file_ref *file, bool checks_hash)
{
    const struct path path = cache_path(project_folder, &file->sha256);
    struct error unused;
    struct stat status;
    int fd = -1;

    if (stat(path.text, &status) != 0 || status.st_size != file->size_bytes ||
        (checks_hash && !hash_open_checked(path.text, "", file, &fd, &unused)))
        return false;
    file_close(&fd);
    if (status.st_mtime != clock_wall_ms() / 1000)
        utimensat(AT_FDCWD, path.text, NULL, 0);
    return true;
}

bool cache_download(const char *project_folder, struct http *http, const struct bundle_file *file,
                    struct error *err)
{
    const struct path path = cache_path(project_folder, &file->ref.sha256);

    return folder_make(path_parent(path.text).text, 0700, err) &&
           transfer_download(http,
                             word_printf("/files/%s", hash_format(&file->ref.sha256).text).text,
                             file->name, &file->ref, path.text, err);
}

struct survey {
    struct path folder;
    const json_t *needed;
    struct spare {
        struct word name;
        int64_t size_bytes, used_seconds;
    } * spares;
    size_t count, room;
};

static void survey_file(void *context, const char *name)
{
    struct survey *survey = context;
    struct stat status;

    if (json_has(survey->needed, word_printf("%.64s", name).text) ||
        stat(path_join(survey->folder.text, name).text, &status) != 0)
        return;
    if (survey->count == survey->room) {
        survey->room = 2 * survey->room + 64;
        survey->spares = memory_resize(survey->spares, survey->room, sizeof *survey->spares);
    }
    survey->spares[survey->count++] =
        (struct spare){word_printf("%s", name), status.st_size, status.st_mtime};
}

static int newest_first(const void *a, const void *b)
{
    const int64_t x = ((const struct spare *)a)->used_seconds,
                  y = ((const struct spare *)b)->used_seconds;

    return (x < y) - (x > y);
}

bool cache_trim(const char *project_folder, int64_t most_bytes, const json_t *needed,
                int64_t *kept_bytes)
{
    struct survey survey = {path_join(project_folder, "cache"), .needed = needed};
    bool is_done = true;

    folder_each(survey.folder.text, survey_file, &survey);
    if (survey.count)
        qsort(survey.spares, survey.count, sizeof *survey.spares, newest_first);
    for (const struct spare *spare = survey.spares; spare && spare < survey.spares + survey.count;
         spare++) {
        /* Even an empty file costs something, so their number is bounded too. */
        const bool fits = (most_bytes -= GREATER(spare->size_bytes, 256 * KIB)) >= 0;

        if (!fits && llabs(clock_wall_ms() / 1000 - spare->used_seconds) > GRACE_SECONDS) {
            unlink(path_join(survey.folder.text, spare->name.text).text);
        } else {
            is_done &= fits;
            *kept_bytes += spare->size_bytes;
        }
    }
    free(survey.spares);
    return is_done;
}
