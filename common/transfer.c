#include "common/transfer.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <unistd.h>

#include "common/file.h"

/* Small enough for the limits that proxies put on a body. */
#define UPLOAD_PIECE_BYTES (64 * MIB)
/* The server hashes the whole file before it says that it has it. */
#define SLOWEST_HASHING_BYTES_PER_MS (20 * KIB)
/* Small enough to wait in a socket's buffer, and large beside a request's headers. */
#define LEAST_PART_BYTES (16 * KIB)

struct download {
    struct http *http;
    const char *name;
    int fd;
    int64_t size_bytes, expected_bytes;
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
        if (ftruncate(download->fd, 0) != 0)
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

static bool fill_partial(struct download *download, const char *api_path, struct error *err)
{
    struct http_call call = {.path = api_path, .sink = take_bytes, .context = download};
    struct request *request = &download->request;

    download->size_bytes = lseek(download->fd, 0, SEEK_END);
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

bool transfer_download(struct http *http, const char *api_path, const char *name,
                       const struct file_ref *expected, const char *target, struct error *err)
{
    const struct path partial = path_printf("%s" PARTIAL_SUFFIX, target);
    struct download download = {http, name, .expected_bytes = expected->size_bytes};
    int checked = -1;

    download.fd = open(partial.text, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (download.fd < 0)
        return error_errno(err, "cannot write %s", partial.text);
    const bool resumed = lseek(download.fd, 0, SEEK_END) > 0;
    const bool ok = fill_partial(&download, api_path, err) &&
                    hash_open_checked(partial.text, name, expected, &checked, err) &&
                    file_commit(download.fd, partial.text, target, err);
    file_close(&checked);
    close(download.fd);
    if (ok || (err->code != ERR_UNTRUSTED && err->code != ERR_INVALID))
        return ok;
    /* The part that we kept may be what is wrong, so only a whole download convicts the server. */
    return unlink(partial.text) == 0 && resumed &&
           transfer_download(http, api_path, name, expected, target, err);
}

bool transfer_upload(struct http *http, const char *api_path, int fd, const struct file_ref *ref,
                     struct error *err)
{
    int64_t sent_to = -1;
    json_t *state;
    const int64_t patience_ms = ref->size_bytes / SLOWEST_HASHING_BYTES_PER_MS;
    bool ok = http_fetch_json(
        http, (struct http_call){.path = api_path, .patience_ms = patience_ms}, &state, err);

    while (ok && !json_is_true(json_object_get(state, "complete"))) {
        struct http_upload piece = {.fd = fd};

        ok =
            json_get_integer(state, "received", GREATER(sent_to, 0),
                             sent_to == ref->size_bytes ? -1 : ref->size_bytes, &piece.offset, err);
        if (!ok)
            break;
        piece.size_bytes = LESSER(ref->size_bytes - piece.offset, UPLOAD_PIECE_BYTES);
        sent_to = piece.offset + piece.size_bytes;
        const struct path path = path_printf("%s?offset=%" PRId64 "&size=%" PRId64, api_path,
                                             piece.offset, ref->size_bytes);
        const struct http_call call = {"PUT", path.text, .upload = &piece,
                                       .patience_ms = patience_ms};
        json_decref(state);
        ok = http_fetch_json(http, call, &state, err);
    }
    json_decref(state);
    return ok || excuse_file(http, err);
}
