#include "agent/work/shelf.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/channel.h"
#include "common/file.h"
#include "common/log.h"

/* Covers the layout of a half too: see agent/runner/place.h. */
#define SHELF_FORMAT 1
#define LINE_MAX_BYTES (2 * PACKET_MAX_BYTES)
#define CHUNK_BYTES (256 * KIB)
/* Some 9 GB a day for each task, until the longest interval takes over. */
#define WEAR_BYTES_PER_MS 100
#define LONGEST_INTERVAL_MS 3600000
#define PARKED_BYTES_PER_MS 16000
#define LONGEST_PARKED_MS 60000

int64_t shelf_interval_ms(int64_t size_bytes, int64_t least_ms)
{
    return GREATER(LESSER(size_bytes / WEAR_BYTES_PER_MS, LONGEST_INTERVAL_MS), least_ms);
}

int64_t shelf_parked_ms(int64_t size_bytes)
{
    return LESSER(size_bytes / PARKED_BYTES_PER_MS, LONGEST_PARKED_MS);
}

static struct path shelf_of(const char *project_folder)
{
    return path_join(project_folder, "checkpoints");
}

static struct path path_of(const char *project_folder, int64_t task)
{
    return path_printf("%s/%" PRId64, shelf_of(project_folder).text, task);
}

static struct hash hash_of_line(const char *line, size_t size)
{
    struct hash hash;

    crypto_generichash(hash.bytes, sizeof hash, (const unsigned char *)line, size, NULL, 0);
    return hash;
}

/* Copies a half between a store and a file, and gives its hash, keyed by the line's. */
static bool copy_half(int from, int64_t from_offset, int to, int64_t to_offset, int64_t size_bytes,
                      const struct hash *key, struct hash *hash)
{
    unsigned char *chunk = memory_new(CHUNK_BYTES, 1);
    crypto_generichash_state state;
    bool ok = true;

    crypto_generichash_init(&state, key->bytes, sizeof *key, sizeof *hash);
    for (int64_t done = 0; ok && done < size_bytes; done += CHUNK_BYTES) {
        const size_t size = (size_t)LESSER(size_bytes - done, CHUNK_BYTES);

        ok = file_read_at(from, chunk, size, from_offset + done) &&
             file_write_at(to, chunk, size, to_offset + done);
        crypto_generichash_update(&state, chunk, size);
    }
    crypto_generichash_final(&state, hash->bytes, sizeof *hash);
    free(chunk);
    return ok;
}

static void add_line(struct text *line, const struct shelved *shelved)
{
    const struct lease *lease = &shelved->lease;
    json_t *json =
        json_pack("{ss si sI ss sI so sO sI so sI sI sf}", "type", "lull-checkpoint", "format",
                  SHELF_FORMAT, "task", (json_int_t)lease->task, "batch", lease->batch, "unit",
                  (json_int_t)lease->unit_number, "bundle", json_from_hash(&lease->bundle),
                  "values", lease->values, "estimate_ms", (json_int_t)lease->estimate_ms, "device",
                  device_to_json(&shelved->device), "size", (json_int_t)shelved->mark.size_bytes,
                  "run_ms", (json_int_t)shelved->mark.run_ms, "fraction", shelved->mark.fraction);

    json_add_text(line, json);
    text_add_string(line, "\n");
    json_decref(json);
}

static bool write_draft(int fd, const struct shelved *shelved, const struct store *store, int half)
{
    const int64_t size_bytes = shelved->mark.size_bytes;
    struct text head = {0};
    struct hash hash;

    add_line(&head, shelved);
    const struct hash key = hash_of_line(head.bytes, head.size);
    text_add(&head, &key, sizeof key);
    const bool ok = file_write_at(fd, head.bytes, head.size, 0) &&
                    copy_half(store->fd, store_half_offset(store, half), fd, (int64_t)head.size,
                              size_bytes, &key, &hash) &&
                    file_write_at(fd, &hash, sizeof hash, (int64_t)head.size + size_bytes);
    text_free(&head);
    return ok;
}

bool shelf_write(const char *project_folder, const struct shelved *shelved,
                 const struct store *store, int half, struct error *err)
{
    const struct path path = path_of(project_folder, shelved->lease.task),
                      draft = path_printf("%s.new", path.text);

    if (!folder_make(shelf_of(project_folder).text, 0700, err))
        return false;
    const int fd = open(draft.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_errno(err, "cannot write %s", path.text);
    store_hold(store, half);
    bool ok =
        write_draft(fd, shelved, store, half) || error_errno(err, "cannot write %s", path.text);
    ok = ok && (store_mark_of(store, half).sequence == shelved->mark.sequence ||
                error_set(err, ERR_CONFLICT, "the checkpoint changed while it was being read"));
    store_hold(store, -1);
    ok = ok && file_commit(fd, draft.text, path.text, err);
    /* The owner's files have more right to the page cache. */
    posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    close(fd);
    if (!ok)
        unlink(draft.text);
    return ok;
}

struct opened {
    int fd;
    json_t *json;
    struct shelved shelved; /* points into that */
    struct hash key;
    int64_t data_offset;
};

static bool read_fields(const json_t *json, struct shelved *shelved, struct error *err)
{
    struct lease *lease = &shelved->lease;
    struct checkpoint_mark *mark = &shelved->mark;

    *mark = (struct checkpoint_mark){1, .fraction =
                                            json_number_value(json_object_get(json, "fraction"))};
    if (mark->fraction < 0 || mark->fraction > 1)
        return error_set(err, ERR_INVALID, "\"fraction\" must be from 0 to 1");
    return json_get_integer(json, "task", 1, ID_MAX, &lease->task, err) &&
           json_get_string(json, "batch", &lease->batch, err) &&
           json_get_integer(json, "unit", 0, INT64_MAX, &lease->unit_number, err) &&
           json_get_hash(json, "bundle", &lease->bundle, err) &&
           json_get_object(json, "values", SIZE_MAX, &lease->values, err) &&
           json_get_integer(json, "estimate_ms", 0, DURATION_MAX_MS, &lease->estimate_ms, err) &&
           device_from_json(json_object_get(json, "device"), &shelved->device, err) &&
           json_get_integer(json, "size", CHECKPOINT_PLACE_BYTES, 2 * UNIT_MAX_MEMORY_BYTES,
                            &mark->size_bytes, err) &&
           json_get_integer(json, "run_ms", 1, DURATION_MAX_MS, &mark->run_ms, err);
}

static bool read_head(const char *head, size_t size, struct opened *opened, struct error *err)
{
    const char *end = memchr(head, '\n', size);
    const size_t line_bytes = end ? (size_t)(end - head) + 1 : size;

    opened->key = hash_of_line(head, line_bytes);
    opened->data_offset = (int64_t)(line_bytes + sizeof opened->key);
    if ((size_t)opened->data_offset > size ||
        memcmp(head + line_bytes, &opened->key, sizeof opened->key) != 0)
        return error_set(err, ERR_INVALID, "it is damaged");
    /* One of a newer format is not worth keeping: its task goes back at the first sync. */
    return json_parse(head, line_bytes, &opened->json, err) &&
           json_check_format(opened->json, SHELF_FORMAT, err) &&
           read_fields(opened->json, &opened->shelved, err);
}

/* The caller calls close_file whatever happens. ERR_SYSTEM means that it may be whole. */
static bool open_file(const char *path, struct opened *opened, struct error *err)
{
    int64_t size_bytes;

    *opened = (struct opened){.fd = -1};
    if (!file_open(path, &opened->fd, &size_bytes, err))
        return false;
    const size_t size = (size_t)LESSER(size_bytes, LINE_MAX_BYTES);
    char *head = memory_new(size, 1);
    const bool ok =
        (file_read_at(opened->fd, head, size, 0) || error_errno(err, "cannot read it")) &&
        read_head(head, size, opened, err);
    free(head);
    return ok;
}

static void close_file(struct opened *opened)
{
    file_close(&opened->fd);
    json_decref(opened->json);
}

static bool fill_store(const struct opened *opened, const struct store *store, struct error *err)
{
    const struct store_header header = {.marks = {opened->shelved.mark}};
    const int64_t size_bytes = header.marks[0].size_bytes;
    struct hash found, expected;

    if (size_bytes > store->half_bytes ||
        !file_read_at(opened->fd, &expected, sizeof expected, opened->data_offset + size_bytes))
        return error_set(err, ERR_INVALID, "it has the wrong size");
    if (!copy_half(opened->fd, opened->data_offset, store->fd, store_half_offset(store, 0),
                   size_bytes, &opened->key, &found))
        return error_errno(err, "cannot read it");
    return (hash_equal(&found, &expected) || error_set(err, ERR_INVALID, "it is damaged")) &&
           (file_write_at(store->fd, &header, sizeof header, 0) ||
            error_errno(err, "cannot read it"));
}

bool shelf_read(const char *project_folder, int64_t task, const struct store *store,
                struct error *err)
{
    struct opened opened;
    const bool ok = open_file(path_of(project_folder, task).text, &opened, err) &&
                    (opened.shelved.lease.task == task ||
                     error_set(err, ERR_INVALID, "it is another task's")) &&
                    fill_store(&opened, store, err);

    close_file(&opened);
    return ok;
}

void shelf_remove(const char *project_folder, int64_t task)
{
    store_discard_file(path_of(project_folder, task).text);
}

struct recovery {
    const char *project_folder;
    shelved_taker *take;
    void *context;
};

static void recover_file(void *context, const char *name)
{
    const struct recovery *recovery = context;
    const struct path path = path_join(shelf_of(recovery->project_folder).text, name);
    struct opened opened;
    struct error err;

    if (open_file(path.text, &opened, &err) &&
        (text_equal(path.text, path_of(recovery->project_folder, opened.shelved.lease.task).text) ||
         error_set(&err, ERR_INVALID, "it was left half written"))) {
        recovery->take(recovery->context, &opened.shelved);
    } else {
        log_line("%s the checkpoint %s: %s", err.code == ERR_SYSTEM ? "Leaving" : "Dropping",
                 path.text, err.message);
        if (err.code != ERR_SYSTEM)
            unlink(path.text);
    }
    close_file(&opened);
}

void shelf_recover(const char *project_folder, shelved_taker *take, void *context)
{
    folder_each(shelf_of(project_folder).text, recover_file,
                &(struct recovery){project_folder, take, context});
}
