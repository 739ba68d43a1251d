#include "server/files/store.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/files/measure.h"
#include "server/files/multipart.h"

struct claim {
    struct hash sha256;
    struct claim *next;
};

struct store {
    struct path folder;
    struct s3 *s3;

    pthread_mutex_t lock;
    pthread_cond_t released;
    struct claim *claims;
};

struct word store_key(const struct hash *sha256)
{
    const struct word hex = hash_format(sha256);

    return word_printf("files/%.2s/%.64s", hex.text, hex.text);
}

struct path store_path(const char *folder, const struct hash *sha256)
{
    return path_join(folder, store_key(sha256).text);
}

bool store_open(const char *folder, const struct config *config, struct store **store,
                struct error *err)
{
    struct s3 *s3 = NULL;

    *store = NULL;
    if (config->store == STORE_S3 && !s3_open(folder, &config->s3, &s3, err))
        return false;
    *store = memory_new(1, sizeof **store);
    **store = (struct store){path_printf("%s", folder), s3, PTHREAD_MUTEX_INITIALIZER,
                             PTHREAD_COND_INITIALIZER, NULL};
    return true;
}

void store_close(struct store *store)
{
    if (store)
        s3_close(store->s3);
    free(store);
}

void store_interrupt(struct store *store)
{
    if (store->s3)
        s3_interrupt(store->s3);
}

struct s3 *store_bucket(const struct store *store)
{
    return store->s3;
}

const char *store_folder(const struct store *store)
{
    return store->folder.text;
}

static bool read_from_folder(const char *path, store_sink *sink, void *context, struct error *err)
{
    char chunk[65536];
    ssize_t size;
    int fd;
    bool ok = file_open(path, &fd, NULL, err);

    while (ok && (size = read(fd, chunk, sizeof chunk)) != 0)
        ok = size > 0 ? sink(context, chunk, (size_t)size, err)
                      : error_errno(err, "cannot read %s", path);
    file_close(&fd);
    return ok;
}

bool store_read(struct store *store, const struct hash *sha256, store_sink *sink, void *context,
                struct error *err)
{
    return store->s3
               ? s3_read(store->s3, store_key(sha256).text, 0, -1, sink, context, err)
               : read_from_folder(store_path(store->folder.text, sha256).text, sink, context, err);
}

static bool fill(void *context, const char *bytes, size_t size, struct error *err)
{
    char **end = context;

    (void)err;
    *end = mempcpy(*end, bytes, size);
    return true;
}

bool store_read_at(struct store *store, const struct hash *sha256, void *bytes, int64_t size_bytes,
                   int64_t offset, struct error *err)
{
    const struct path path = store_path(store->folder.text, sha256);
    char *end = bytes;
    int fd;

    if (store->s3)
        return s3_read(store->s3, store_key(sha256).text, offset, size_bytes, fill, &end, err) &&
               (end == (char *)bytes + size_bytes ||
                error_set(err, ERR_UNTRUSTED, "%s is truncated", store_key(sha256).text));
    const bool ok = file_open(path.text, &fd, NULL, err) &&
                    (file_read_at(fd, bytes, (size_t)size_bytes, offset) ||
                     error_errno(err, "cannot read %s", path.text));
    file_close(&fd);
    return ok;
}

bool store_check(struct store *store, const struct file_ref *file, struct error *err)
{
    struct measure measure;

    measure_start(&measure);
    const bool ok = store_read(store, &file->sha256, measure_add, &measure, err);
    const struct file_ref found = measure_finish(&measure);
    return ok && (hash_equal(&found.sha256, &file->sha256) ||
                  error_set(err, ERR_UNTRUSTED, "it is damaged: its SHA-256 begins %s",
                            hash_brief(&found.sha256).text));
}

/* The draft has a fixed name, so that a try after a crash leaves nothing of the one before. */
static bool put_in_folder(struct store *store, const struct hash *sha256, const char *path,
                          struct error *err)
{
    const struct path target = store_path(store->folder.text, sha256),
                      draft = path_printf("%s.part", target.text);
    int fd = -1;

    store_claim(store, sha256, true);
    const bool ok = folder_make(path_parent(target.text).text, 0700, err) &&
                    file_copy(path, draft.text, err) && file_open(draft.text, &fd, NULL, err) &&
                    (fchmod(fd, 0600) == 0 || error_errno(err, "cannot protect %s", draft.text)) &&
                    file_commit(fd, draft.text, target.text, err);
    if (!ok)
        unlink(draft.text);
    store_release(store, sha256);
    file_close(&fd);
    return ok;
}

bool store_put(struct store *store, const struct file_ref *file, const char *path,
               struct error *err)
{
    int fd;

    if (!store->s3)
        return put_in_folder(store, &file->sha256, path, err);
    const bool ok =
        file_open(path, &fd, NULL, err) &&
        multipart_put(store->s3, store_key(&file->sha256).text, fd, file->size_bytes, err);
    file_close(&fd);
    return ok;
}

bool store_remove(struct store *store, const struct hash *sha256, struct error *err)
{
    const struct path path = store_path(store->folder.text, sha256);

    if (store->s3)
        return s3_remove(store->s3, store_key(sha256).text, err);
    return unlink(path.text) == 0 || errno == ENOENT ||
           error_errno(err, "cannot remove %s", path.text);
}

/* The place that points to the claim, or else the end of the list. */
static struct claim **find_claim(struct store *store, const struct hash *sha256)
{
    struct claim **place = &store->claims;

    while (*place && !hash_equal(&(*place)->sha256, sha256))
        place = &(*place)->next;
    return place;
}

bool store_claim(struct store *store, const struct hash *sha256, bool waits)
{
    struct claim **place;

    pthread_mutex_lock(&store->lock);
    while (*(place = find_claim(store, sha256)) && waits)
        pthread_cond_wait(&store->released, &store->lock);
    const bool is_free = !*place;
    if (is_free)
        *place = memory_copy(&(struct claim){*sha256, NULL}, sizeof **place);
    pthread_mutex_unlock(&store->lock);
    return is_free;
}

void store_release(struct store *store, const struct hash *sha256)
{
    pthread_mutex_lock(&store->lock);
    struct claim **place = find_claim(store, sha256), *claim = *place;
    if (claim)
        *place = claim->next;
    pthread_cond_broadcast(&store->released);
    pthread_mutex_unlock(&store->lock);
    free(claim);
}
