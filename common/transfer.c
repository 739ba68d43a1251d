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

struct download {
    struct http *http;
    const char *name;
    int fd;
    int64_t size_bytes, expected_bytes;
    bool begun;
};

static bool take_bytes(void *context, const char *bytes, size_t size, struct error *err)
{
    struct download *download = context;

    /* Anything but 206 is the whole file, whatever range we asked for. */
    if (!download->begun && http_status(download->http) != 206) {
        download->size_bytes = 0;
        if (ftruncate(download->fd, 0) != 0)
            return error_errno(err, "cannot save %s", download->name);
    }
    download->begun = true;
    download->size_bytes += (int64_t)size;
    if (download->size_bytes > download->expected_bytes)
        return error_set(err, ERR_UNTRUSTED,
                         "%s has been changed: it has more than %" PRId64 " bytes", download->name,
                         download->expected_bytes);
    return file_write_all(download->fd, bytes, size) ||
           error_errno(err, "cannot save %s", download->name);
}

static bool fill_partial(struct download *download, const char *api_path, struct error *err)
{
    download->size_bytes = lseek(download->fd, 0, SEEK_END);
    const struct http_call call = {.path = api_path,
                                   .from_byte = download->size_bytes,
                                   .sink = take_bytes,
                                   .context = download};
    return download->size_bytes >= download->expected_bytes ||
           http_stream(download->http, &call, err);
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
    return ok;
}
