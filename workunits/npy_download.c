#include "workunits/npy_download.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/file.h"
#include "common/npy.h"

struct download {
    const char *path;
    int fd;
    int64_t raw_bytes, received_bytes;
    int64_t header_bytes; /* 0 until its end has come */
    struct hasher hasher;
};

/* Our headers end at their first line break after the length. */
static bool take_bytes(void *context, const char *bytes, size_t size, struct error *err)
{
    struct download *download = context;
    size_t at = 0;

    for (; !download->header_bytes && at < size; at++)
        if (bytes[at] == '\n' && download->received_bytes + (int64_t)at >= NPY_PREAMBLE_BYTES)
            download->header_bytes = download->received_bytes + (int64_t)at + 1;
    hasher_add(&download->hasher, bytes + at, size - at);
    download->received_bytes += (int64_t)size;
    if (download->received_bytes > download->raw_bytes + NPY_MAX_HEADER_BYTES)
        return error_set(err, ERR_UNTRUSTED, "the server sent more than the output holds");
    return file_write_all(download->fd, bytes, size) ||
           error_errno(err, "cannot write %s", download->path);
}

bool npy_download(struct http *http, const char *api_path, const struct file_ref *ref,
                  const char *target, struct error *err)
{
    const struct path whole = path_printf("%s.npy", target),
                      source = path_printf("%s.npy", api_path),
                      partial = path_printf("%s.partial", whole.text);
    struct download download = {partial.text, .raw_bytes = ref->size_bytes};

    download.fd = open(partial.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (download.fd < 0)
        return error_errno(err, "cannot write %s", partial.text);
    hasher_start(&download.hasher);
    bool ok = http_stream(
        http, &(struct http_call){.path = source.text, .sink = take_bytes, .context = &download},
        err);
    const struct hash sha256 = hasher_finish(&download.hasher);
    ok = ok &&
         ((download.header_bytes && hash_equal(&sha256, &ref->sha256)) ||
          error_set(err, ERR_UNTRUSTED, "what came for %s is not the validated output",
                    whole.text)) &&
         file_commit(download.fd, partial.text, whole.text, err);
    close(download.fd);
    if (!ok)
        unlink(partial.text);
    return ok;
}
