/* Moving whole files to and from the server, in constant memory. A call that fails part of the
 * way leaves what it moved, and the next call goes on from there. A failure to connect,
 * whatever its cause, is ERR_NETWORK. Where the project's files are in a store, the bytes go
 * straight to and from it, or through the server if that fails. */
#pragma once

#include "common/http.h"

#define PARTIAL_SUFFIX ".part"

/* The target appears only once it has the expected size and hash; otherwise ERR_UNTRUSTED says how
 * it differs, calling it `name`. */
bool transfer_download(struct http *http, const char *api_path, const char *name,
                       const struct file_ref *expected, const char *target, struct error *err);
/* The same, where the target is to begin with `head`, which is ours and no part of the file. */
bool transfer_download_after(struct http *http, const char *api_path, const char *name,
                             const struct text *head, const struct file_ref *expected,
                             const char *target, struct error *err);
/* Whether `path` holds exactly what that would leave there. */
bool transfer_check(const char *path, const char *name, const struct text *head,
                    const struct file_ref *expected, struct error *err);
/* Succeeds once the server holds the whole file. */
bool transfer_upload(struct http *http, const char *api_path, int fd, const struct file_ref *ref,
                     struct error *err);
/* The same. It raises *received_bytes to the most that the server has said it has. */
bool transfer_upload_noting(struct http *http, const char *api_path, int fd,
                            const struct file_ref *ref, int64_t *received_bytes, struct error *err);
