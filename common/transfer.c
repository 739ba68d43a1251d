#include "common/transfer.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/direct.h"
#include "common/file.h"

/* Small enough for the limits that proxies put on a body. */
#define UPLOAD_PIECE_BYTES (64 * MIB)
/* The server hashes the whole file, and may send it to its store, before it says that it has it. */
#define SLOWEST_HASHING_BYTES_PER_MS (10 * KIB)
/* Small enough to wait in a socket's buffer, and large beside a request's headers. */
#define LEAST_PART_BYTES (16 * KIB)
#define HASH_BLOCK_BYTES (256 * KIB)

struct download {
    struct http *http;
    const char *name;
    const char *api_path;
    const struct text *head;
    int fd;
    int64_t size_bytes, expected_bytes; /* after the head */
    bool may_go_direct, has_gone_direct;
    struct error store_failure; /* why it no longer may */
    struct request {
        int64_t end_bytes;
        bool has_range, has_begun, is_too_long;
    } request;
};

/* How much to ask for at once. Under a limit, that is a second's worth: a whole file would fill the
 * buffers on the way at full speed, and the server would take their slow draining for silence. */
static int64_t part_bytes(const struct download *download)
{
    const int64_t limit = http_download_bytes_per_second(download->http);

    return limit ? GREATER(limit, LEAST_PART_BYTES) : INT64_MAX;
}

/* A certificate or pin that fails says nothing about the file, and may pass as an outage does. */
static bool excuse_file(const struct http *http, struct error *err)
{
    return error_recode(err,
                        err->code == ERR_UNTRUSTED && !http_status(http) ? ERR_NETWORK : err->code);
}

static bool take_bytes(void *context, const char *bytes, size_t size, struct error *err)
{
    struct download *download = context;
    struct request *request = &download->request;
    /* Anything but 206 is the whole file, whatever range we asked for. */
    const bool is_whole = http_status(download->http) != 206;

    if (!request->has_begun && is_whole) {
        download->size_bytes = 0;
        if (ftruncate(download->fd, (off_t)download->head->size) != 0)
            return error_errno(err, "cannot save %s", download->name);
    }
    request->has_begun = true;
    download->size_bytes += (int64_t)size;
    if (download->size_bytes > download->expected_bytes)
        return error_set(err, ERR_UNTRUSTED,
                         "%s has been changed: it has more than %" PRId64 " bytes", download->name,
                         download->expected_bytes);
    if (!file_write_all(download->fd, bytes, size))
        return error_errno(err, "cannot save %s", download->name);
    /* Asking again for less is no use where ranges are ignored. */
    request->is_too_long = !(is_whole && request->has_range) &&
                           (request->end_bytes - download->size_bytes) / 2 > part_bytes(download);
    return !request->is_too_long || error_set(err, ERR_BUSY, "the limit on downloads was lowered");
}

/* Asks for the rest, at the place that `call` names. */
static bool fill_from(struct download *download, struct http_call call, struct error *err)
{
    struct request *request = &download->request;

    call.sink = take_bytes;
    call.context = download;
    download->size_bytes = lseek(download->fd, 0, SEEK_END) - (int64_t)download->head->size;
    while (download->size_bytes < download->expected_bytes) {
        const int64_t left_bytes = download->expected_bytes - download->size_bytes;
        const int64_t most_bytes = part_bytes(download);

        call.from_byte = download->size_bytes;
        call.part_bytes = most_bytes < left_bytes ? most_bytes : 0;
        *request = (struct request){call.from_byte + LESSER(most_bytes, left_bytes),
                                    .has_range = call.from_byte || call.part_bytes};
        if (!http_stream(download->http, &call, err) && !request->is_too_long)
            return excuse_file(download->http, err);
        /* The server's file is short, as checking it will say. */
        if (!request->is_too_long &&
            (download->size_bytes < request->end_bytes || http_status(download->http) != 206))
            break;
    }
    return true;
}

/* A store that has moved us on is worth a fresh URL: the line was cut, or that one expired. */
static bool fill_from_store(struct download *download, const json_t *referral, struct error *err)
{
    const struct http_store store = {json_string_at(referral, "url"),
                                     .authority = json_string_at(referral, "authority")};
    const int64_t before_bytes = download->size_bytes;

    download->has_gone_direct = true;
    if (fill_from(download, (struct http_call){.store = &store}, err))
        return true;
    download->may_go_direct = download->size_bytes > before_bytes && err->code == ERR_NETWORK;
    if (!download->may_go_direct)
        download->store_failure = *err;
    return false;
}

static bool fill_partial(struct download *download, struct error *err)
{
    const struct path direct_path = path_printf("%s?direct=1", download->api_path);
    struct text refusal = {0};
    bool ok = false, is_referred = true;

    while (!ok && is_referred) {
        const struct http_call call = {.path = download->may_go_direct ? direct_path.text
                                                                       : download->api_path,
                                       .refusal = &refusal};
        json_t *referral = NULL;
        struct error unused;

        ok = fill_from(download, call, err);
        is_referred = !ok && download->may_go_direct && http_status(download->http) == 307 &&
                      json_parse(refusal.bytes, refusal.size, &referral, &unused);
        if (is_referred)
            ok = fill_from_store(download, referral, err);
        json_decref(referral);
    }
    text_free(&refusal);
    return ok;
}

static bool has_after_head(int fd, int64_t size_bytes, const struct text *head,
                           const struct hash *expected)
{
    char *block = memory_new(GREATER(HASH_BLOCK_BYTES, head->size), 1);
    bool ok = file_read_at(fd, block, head->size, 0) && memcmp(block, head->bytes, head->size) == 0;
    struct hasher hasher;

    hasher_start(&hasher);
    for (int64_t at = (int64_t)head->size; ok && at < size_bytes; at += HASH_BLOCK_BYTES) {
        const size_t size = (size_t)LESSER(size_bytes - at, HASH_BLOCK_BYTES);

        ok = file_read_at(fd, block, size, at);
        hasher_add(&hasher, block, size);
    }
    const struct hash found = hasher_finish(&hasher);
    free(block);
    return ok && hash_equal(&found, expected);
}

bool transfer_check(const char *path, const char *name, const struct text *head,
                    const struct file_ref *expected, struct error *err)
{
    int64_t size_bytes;
    int fd = -1;
    const bool ok = !head->size
                        ? hash_open_checked(path, name, expected, &fd, err)
                        : file_open(path, &fd, &size_bytes, err) &&
                              ((size_bytes == (int64_t)head->size + expected->size_bytes &&
                                has_after_head(fd, size_bytes, head, &expected->sha256)) ||
                               error_set(err, ERR_UNTRUSTED,
                                         "%s has been changed: it does not have the hash %s", name,
                                         hash_brief(&expected->sha256).text));

    file_close(&fd);
    return ok;
}

static bool write_head(const struct download *download, struct error *err)
{
    return (ftruncate(download->fd, 0) == 0 &&
            file_write_all(download->fd, download->head->bytes, download->head->size)) ||
           error_errno(err, "cannot save %s", download->name);
}

static bool download_to(struct download *download, const struct file_ref *expected,
                        const char *target, struct error *err)
{
    const struct path partial = path_printf("%s" PARTIAL_SUFFIX, target);

    download->fd = open(partial.text, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (download->fd < 0)
        return error_errno(err, "cannot write %s", partial.text);
    const bool resumed =
        lseek(download->fd, 0, SEEK_END) >= GREATER((int64_t)download->head->size, 1);
    const bool ok = (resumed || write_head(download, err)) && fill_partial(download, err) &&
                    transfer_check(partial.text, download->name, download->head, expected, err) &&
                    file_commit(download->fd, partial.text, target, err);
    close(download->fd);
    if (ok || (err->code != ERR_UNTRUSTED && err->code != ERR_INVALID))
        return ok;
    /* The part that we kept may be what is wrong, or what stands in for the store on this network.
     * So only a whole download from the server convicts it. */
    const bool has_excuse = resumed || download->has_gone_direct;
    download->may_go_direct = download->has_gone_direct = false;
    return unlink(partial.text) == 0 && has_excuse && download_to(download, expected, target, err);
}

bool transfer_download(struct http *http, const char *api_path, const char *name,
                       const struct file_ref *expected, const char *target, struct error *err)
{
    return transfer_download_after(http, api_path, name, &(struct text){0}, expected, target, err);
}

bool transfer_download_after(struct http *http, const char *api_path, const char *name,
                             const struct text *head, const struct file_ref *expected,
                             const char *target, struct error *err)
{
    struct download download = {http,
                                name,
                                api_path,
                                head,
                                .expected_bytes = expected->size_bytes,
                                .may_go_direct = !http_shuns_store(http)};
    const bool ok = download_to(&download, expected, target, err);

    if (ok && download.store_failure.code)
        direct_give_up(http, &download.store_failure);
    return ok;
}

/* Takes over `state`, which is what the server has so far. */
static bool upload_through_server(const struct sending *sending, json_t *state, struct error *err)
{
    const int64_t size_bytes = sending->size_bytes;
    int64_t sent_to = -1;
    bool ok = true;

    while (ok && !json_is_true(json_object_get(state, "complete"))) {
        struct http_upload piece = {.fd = sending->fd};

        ok = json_get_integer(state, "received", GREATER(sent_to, 0),
                              sent_to == size_bytes ? -1 : size_bytes, &piece.offset, err);
        if (!ok)
            break;
        *sending->received_bytes = GREATER(*sending->received_bytes, piece.offset);
        piece.size_bytes = LESSER(size_bytes - piece.offset, UPLOAD_PIECE_BYTES);
        sent_to = piece.offset + piece.size_bytes;
        const struct path path = path_printf("%s?offset=%" PRId64 "&size=%" PRId64,
                                             sending->api_path, piece.offset, size_bytes);
        const struct http_call call = {"PUT", path.text, .upload = &piece,
                                       .patience_ms = sending->patience_ms};
        json_decref(state);
        ok = http_fetch_json(sending->http, call, &state, err);
    }
    json_decref(state);
    return ok;
}

bool transfer_upload(struct http *http, const char *api_path, int fd, const struct file_ref *ref,
                     struct error *err)
{
    return transfer_upload_noting(http, api_path, fd, ref, &(int64_t){0}, err);
}

bool transfer_upload_noting(struct http *http, const char *api_path, int fd,
                            const struct file_ref *ref, int64_t *received_bytes, struct error *err)
{
    const struct sending sending = {http,
                                    api_path,
                                    fd,
                                    ref->size_bytes,
                                    ref->size_bytes / SLOWEST_HASHING_BYTES_PER_MS,
                                    received_bytes};
    struct error store_failure = {0};
    bool is_complete = false;
    json_t *state;

    if (!http_fetch_json(http,
                         (struct http_call){.path = api_path, .patience_ms = sending.patience_ms},
                         &state, err))
        return excuse_file(http, err);
    if (!direct_upload(&sending, state, &is_complete, &store_failure, err) || is_complete) {
        json_decref(state);
        return is_complete || excuse_file(http, err);
    }
    if (!upload_through_server(&sending, state, err))
        return excuse_file(http, err);
    if (store_failure.code)
        direct_give_up(http, &store_failure);
    return true;
}
