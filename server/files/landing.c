#include "server/files/landing.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/files/measure.h"

#define NOTE_SUFFIX ".direct"
#define NOTE_FORMAT 1
#define NOTE_MAX_BYTES (4 * KIB)
/* What a cut can cost. S3 takes no part under 5 MiB but the last. */
#define LEAST_PART_BYTES (8 * MIB)
#define PLAN_MOST_PARTS 16

/* Some stores obey an x-amz-copy-source that a client adds to a URL unsigned, and so would let a
 * host pass off a stored file whose hash it knows as its own output. Any such copy fails this
 * condition, which is signed; a plain upload ignores it. */
static const char *const part_headers[] = {"x-amz-copy-source-if-match: never", NULL};

/* A note that cannot be read was cut short before any client heard of its upload. */
static void read_note(struct landing *landing)
{
    struct multipart upload;
    struct error unused;
    json_t *note = NULL;

    if (landing->note.size_bytes &&
        json_read_file(landing->note.path, NOTE_MAX_BYTES, &note, &unused) &&
        json_check_format(note, NOTE_FORMAT, &unused) &&
        json_to_file_ref(json_object_get(note, "file"), &landing->file, &unused) &&
        json_get_text(note, "key", upload.key, sizeof upload.key, &unused) &&
        json_get_text(note, "upload", upload.id, sizeof upload.id, &unused) &&
        json_get_integer(note, "part_size", landing->file.size_bytes / MULTIPART_MOST_PARTS + 1,
                         FILE_MAX_BYTES, &upload.part_bytes, &unused)) {
        upload.size_bytes = landing->file.size_bytes;
        landing->upload = upload;
    }
    json_decref(note);
}

static bool write_note(struct landing *landing, struct error *err)
{
    const struct multipart *upload = &landing->upload;
    json_t *note = json_pack("{si so ss ss sI}", "format", NOTE_FORMAT, "file",
                             json_from_file_ref(&landing->file), "key", upload->key, "upload",
                             upload->id, "part_size", (json_int_t)upload->part_bytes);
    struct text text = {0};

    json_add_text(&text, note);
    const bool ok =
        (ftruncate(landing->note.fd, 0) == 0 &&
         file_write_all(landing->note.fd, text.bytes, text.size) && fsync(landing->note.fd) == 0) ||
        error_errno(err, "cannot write %s", landing->note.path);
    json_decref(note);
    text_free(&text);
    return ok;
}

bool landing_open(struct store *store, const char *name, struct landing *landing, struct error *err)
{
    *landing = (struct landing){store_bucket(store), .name = name};
    if (!staged_open(store_folder(store), path_printf("%s" NOTE_SUFFIX, name).text, STAGED_END,
                     &landing->note, err))
        return false;
    read_note(landing);
    return true;
}

void landing_close(struct landing *landing)
{
    staged_close(&landing->note);
}

static bool clear_bucket(struct landing *landing, struct error *err)
{
    if (landing->upload.key[0] && !(multipart_abort(landing->s3, &landing->upload, err) &&
                                    s3_remove(landing->s3, landing->upload.key, err)))
        return false;
    landing->upload.key[0] = '\0';
    return true;
}

bool landing_remove(struct landing *landing, struct error *err)
{
    if (!clear_bucket(landing, err))
        return false;
    unlink(landing->note.path);
    return true;
}

/* No key is used twice, so an earlier upload that completes late cannot replace a hashed one. */
static bool begin(struct landing *landing, const struct file_ref *file, struct error *err)
{
    const struct path key = path_printf("staging/%s-%08x%08x", landing->name, randombytes_random(),
                                        randombytes_random());
    struct multipart upload;

    if (!clear_bucket(landing, err) ||
        !multipart_begin(landing->s3, key.text, file->size_bytes, LEAST_PART_BYTES, &upload, err))
        return false;
    landing->file = *file;
    landing->upload = upload;
    return write_note(landing, err);
}

static json_t *make_plan(const struct landing *landing, const struct multipart_listing *listing)
{
    const struct multipart *upload = &landing->upload;
    json_t *parts = json_array();

    for (int i = 0; i < multipart_count(upload) && json_array_size(parts) < PLAN_MOST_PARTS; i++)
        if (!listing->tags[i].text[0])
            json_array_append_new(
                parts, json_pack("{sI sI so}", "offset", (json_int_t)i * upload->part_bytes, "size",
                                 (json_int_t)multipart_size_of(upload, i), "url",
                                 multipart_url(landing->s3, upload, i, part_headers)));
    return json_pack("{sI sb so s[s] ss}", "received", (json_int_t)listing->received_bytes,
                     "complete", false, "parts", parts, "headers", part_headers[0], "authority",
                     s3_authority(landing->s3));
}

/* Reads no more than one byte too many, whatever the store has let through. */
static bool verify(struct landing *landing, struct error *err)
{
    struct measure measure;
    struct error unused;

    measure_start(&measure);
    const bool is_read = s3_read(landing->s3, landing->upload.key, 0, landing->file.size_bytes + 1,
                                 measure_add, &measure, err);
    const struct file_ref found = measure_finish(&measure);
    if (!is_read || staged_check(&found, &landing->file, err))
        return is_read;
    landing_remove(landing, &unused);
    return false;
}

/* ERR_NOT_FOUND if the store has neither the upload nor its object. */
static bool resume(struct landing *landing, struct multipart_listing *listing, json_t **plan,
                   struct error *err)
{
    /* An upload that is gone may have been completed, by a request that then failed. */
    if (!multipart_list(landing->s3, &landing->upload, listing, err))
        return err->code == ERR_NOT_FOUND && verify(landing, err);
    if (listing->received_bytes == landing->file.size_bytes)
        return multipart_complete(landing->s3, &landing->upload, listing, err) &&
               verify(landing, err);
    futimens(landing->note.fd, NULL);
    *plan = make_plan(landing, listing);
    return true;
}

bool landing_advance(struct landing *landing, const struct file_ref *file, json_t **plan,
                     struct error *err)
{
    struct multipart_listing *listing = memory_new(1, sizeof *listing);
    const bool has_begun = landing->upload.key[0] &&
                           hash_equal(&landing->file.sha256, &file->sha256) &&
                           landing->file.size_bytes == file->size_bytes;

    *plan = NULL;
    bool ok = has_begun && resume(landing, listing, plan, err);
    if (!ok && (!has_begun || err->code == ERR_NOT_FOUND) && (ok = begin(landing, file, err))) {
        memset(listing, 0, sizeof *listing);
        *plan = make_plan(landing, listing);
    }
    free(listing);
    return ok;
}

bool landing_store(struct landing *landing, struct error *err)
{
    return multipart_copy(landing->s3, store_key(&landing->file.sha256).text, landing->upload.key,
                          landing->file.size_bytes, err);
}

struct sweep {
    struct s3 *s3;
    bool ok;
    struct error *err;
};

static void remove_stale(void *context, struct staged *staged)
{
    struct sweep *sweep = context;
    struct landing landing = {sweep->s3, .note = *staged};
    const char *suffix = strrchr(staged->path, '.');

    if (!sweep->s3 || !suffix || !text_equal(suffix, NOTE_SUFFIX)) {
        unlink(staged->path);
    } else if (sweep->ok) {
        read_note(&landing);
        sweep->ok = landing_remove(&landing, sweep->err);
    }
}

bool landing_remove_older(struct store *store, int64_t wall_ms, struct error *err)
{
    struct sweep sweep = {store_bucket(store), true, err};

    staged_each_older(store_folder(store), wall_ms, remove_stale, &sweep);
    return sweep.ok;
}
