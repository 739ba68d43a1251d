/* A connection to one project's API, over libcurl. It checks the link's pin, or else the system's
 * certificates, goes through the environment's proxy, and follows no redirect. One thread uses it;
 * any thread may interrupt it. Paths are relative to /api/v1. A problem document becomes an error
 * with its detail. */
#pragma once

#include "common/json.h"
#include "common/link.h"
#include "common/throttle.h"

struct http;

/* Takes part of a successful reply's body. */
typedef bool http_sink(void *context, const char *bytes, size_t size, struct error *err);

struct http_call {
    const char *method; /* NULL for GET */
    const char *path;
    const json_t *json; /* the body, if any */
    struct http_upload {
        int fd;
        int64_t offset, size_bytes;
    } * upload;          /* or this */
    int64_t from_byte;   /* asks for the rest of a file, */
    int64_t part_bytes;  /* or for this much of it */
    int64_t patience_ms; /* of silence, where the server is meant to keep us waiting */
    int64_t limit_ms;    /* on the whole call, or 0 */
    http_sink *sink;
    void *context;
};

struct http *http_open(const struct link *link);
void http_close(struct http *http);
/* Makes the current call and all later ones fail at once, until http_resume. */
void http_interrupt(struct http *http);
void http_resume(struct http *http);
/* From the next call on, bodies keep to these limits. Either may be NULL; both must outlive `http`.
 */
void http_throttle(struct http *http, struct throttle *download, struct throttle *upload);
/* 0 if there is no limit. */
int64_t http_download_bytes_per_second(const struct http *http);

bool http_stream(struct http *http, const struct http_call *call, struct error *err);
/* Adds the body to `body`; past the limit it fails with ERR_TOO_LARGE. */
bool http_fetch(struct http *http, struct http_call call, int64_t limit_bytes, struct text *body,
                struct error *err);
bool http_fetch_json(struct http *http, struct http_call call, json_t **reply, struct error *err);
bool http_get(struct http *http, const char *path, json_t **reply, struct error *err);
/* Takes over `body`. */
bool http_post(struct http *http, const char *path, json_t *body, json_t **reply,
               struct error *err);

/* How long the call that is under way has heard nothing; 0 if there is none. For any thread. */
int64_t http_quiet_ms(const struct http *http);
/* Of all bodies so far, both ways. */
int64_t http_moved_bytes(const struct http *http);

/* About the latest reply. */
long http_status(const struct http *http);
int64_t http_retry_after_ms(const struct http *http);
