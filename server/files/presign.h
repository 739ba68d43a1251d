/* URLs that carry their own authority, by AWS Signature Version 4. The server's own calls to its
 * store use them too, so there is one way of signing. No I/O: the time is an argument. */
#pragma once

#include "common/text.h"

struct signer {
    const char *access_key, *secret_key, *session_token; /* the last may be "" */
    const char *region;
};

struct signable {
    const char *method;
    const char *origin;         /* as https://HOST[:PORT] */
    const char *path;           /* in characters that need no escaping */
    const char *query;          /* escaped, sorted, and with names in lower case; may be NULL */
    const char *const *headers; /* each "x-amz-NAME: VALUE", sorted, and then NULL; may be NULL */
    int64_t body_bytes;         /* the only length that the URL will take, or 0 for any */
    int64_t lifetime_seconds;
};

void presign(const struct signer *signer, const struct signable *request, int64_t wall_ms,
             struct text *url);
