/* Uploading straight to a project's store, by the URLs that its server signs. For transfer.c. */
#pragma once

#include "common/http.h"

struct sending {
    struct http *http;
    const char *api_path;
    int fd;
    int64_t size_bytes;
    int64_t patience_ms;     /* for the server to check the whole file */
    int64_t *received_bytes; /* the most that it has said it has */
};

/* `state` is the server's account of the upload. Success without *is_complete means that the file
 * should go through the server, and if that is the store's doing, `store_failure` says why. */
bool direct_upload(const struct sending *sending, const json_t *state, bool *is_complete,
                   struct error *store_failure, struct error *err);
/* Call once the server has carried what the store would not: it then carries all, for a while. */
void direct_give_up(struct http *http, const struct error *store_failure);
