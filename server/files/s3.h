/* A bucket of an S3-compatible store. Any thread may use it. Keys are relative to s3_prefix. A key
 * or upload that is not there gives ERR_NOT_FOUND. Every other failure of the store is one that
 * time or its operator may mend, and gives ERR_BUSY with the cause. */
#pragma once

#include "common/http.h"
#include "server/config.h"

struct s3;

/* Checks the settings, and reaches no network. */
bool s3_open(const char *folder, const struct s3_config *config, struct s3 **s3, struct error *err);
void s3_close(struct s3 *s3);
/* Makes all calls fail at once, now and from now on. */
void s3_interrupt(struct s3 *s3);

struct s3_call {
    const char *method;
    const char *key; /* NULL for the bucket itself */
    const char *query;
    const char *const *headers; /* these two as presign.h has them */
    const char *text;           /* the body, if any */
    struct http_upload *upload; /* or this */
    int64_t patience_ms;
    struct text *reply; /* may be NULL */
};

bool s3_call(struct s3 *s3, const struct s3_call *call, struct error *err);
/* Passes on at most `size_bytes` from `first`, or with -1 the whole object. A failure of the sink
 * comes back as it is. */
bool s3_read(struct s3 *s3, const char *key, int64_t first, int64_t size_bytes, http_sink *sink,
             void *context, struct error *err);
/* Succeeds too if there is no such key. */
bool s3_remove(struct s3 *s3, const char *key, struct error *err);
/* Whether the bucket is there and takes our keys. */
bool s3_probe(struct s3 *s3, struct error *err);
/* The header that makes a PUT copy that key. */
struct path s3_copy_header(const struct s3 *s3, const char *key);

/* Whether clients may be sent to the store. */
bool s3_is_direct(const struct s3 *s3);
/* What they must trust for that, as PEM; "" for their system's authorities. */
const char *s3_authority(const struct s3 *s3);
/* A URL with which a client can make that call for a while, with a body of just that size. */
json_t *s3_url_for_client(const struct s3 *s3, const struct s3_call *call, int64_t body_bytes);
