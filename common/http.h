/* A connection to one project's API, over libcurl. It checks the link's pin, or else the system's
 * certificates, goes through the environment's proxy, and follows no redirect. One thread uses it;
 * any thread may interrupt it. Paths are relative to /api/v1. A problem document becomes an error
 * with its detail. A call may also go to a file store, which never gets the link's token. */
#pragma once

#include "common/json.h"
#include "common/link.h"
#include "common/throttle.h"
#include "common/trust_file.h"

struct http;

/* Takes part of a successful reply's body. */
typedef bool http_sink(void *context, const char *bytes, size_t size, struct error *err);

/* A place outside the project's API. */
struct http_store {
    const char *url;
    const char *authority; /* PEM, trusted in place of the system's certificates; or NULL or "" */
    const char *const *headers; /* each "NAME: VALUE", and then NULL; may be NULL */
    bool may_be_plain;          /* otherwise a URL that is not https is refused */
};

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
    const struct http_store *store; /* in place of `path` */
    const char *text;               /* a body that is not JSON */
    struct text *refusal;     /* takes the start of an unsuccessful reply's body; may be NULL */
    int64_t json_limit_bytes; /* for http_fetch_json, if it is to be less than usual */
    bool is_anonymous;        /* it carries no token, */
    bool takes_any_key;       /* and with this, nothing is known of who answers */
};

/* Gives the start of an http or https URL, up to its path. */
bool http_origin(const char *url, struct url *origin, struct error *err);
/* Adds a value to a query. */
void http_add_escaped(struct text *query, const char *value);

struct http *http_open(const struct link *link);
void http_close(struct http *http);
/* From the next call on, these replace the link's pin. For any thread. */
void http_set_pins(struct http *http, struct pins pins);
/* A call that meets another TLS key calls `look`, which may set other pins, and tries once more.
 * `context` is freed with the connection. */
void http_on_wrong_pin(struct http *http, void (*look)(struct http *http, void *context),
                       void *context);
/* While a call is under way, calls `watch` as bytes move, and now and then if none do. NULL ends
 * that. */
void http_watch(struct http *http, void (*watch)(void *context), void *context);
/* Makes the current call and all later ones fail at once, until http_resume. */
void http_interrupt(struct http *http);
bool http_is_interrupted(const struct http *http);
void http_resume(struct http *http);
/* From the next call on, bodies keep to these limits. Either may be NULL; both must outlive `http`.
 */
void http_throttle(struct http *http, struct throttle *download, struct throttle *upload);
/* 0 if there is no limit. */
int64_t http_download_bytes_per_second(const struct http *http);
/* From now on, a call that the server answers with 429 or 503 waits as long as it is told to and
 * is sent again, unless its waits would add up to more than this. */
void http_wait_while_busy(struct http *http, int64_t most_ms);
/* Keeps a note, for transfers, that the project's store is out of this machine's reach. */
void http_shun_store(struct http *http, int64_t duration_ms);
bool http_shuns_store(const struct http *http);

bool http_stream(struct http *http, const struct http_call *call, struct error *err);
/* Adds the body to `body`; past the limit it fails with ERR_TOO_LARGE. */
bool http_fetch(struct http *http, struct http_call call, int64_t limit_bytes, struct text *body,
                struct error *err);
bool http_fetch_json(struct http *http, struct http_call call, json_t **reply, struct error *err);
bool http_get(struct http *http, const char *path, json_t **reply, struct error *err);
/* Takes over `body`. */
bool http_post(struct http *http, const char *path, json_t *body, json_t **reply,
               struct error *err);

/* Puts the server's certificate in `pem`, which starts empty, once it is checked as for a call. */
bool http_fetch_certificate(struct http *http, struct text *pem, struct error *err);

/* How long the call that is under way has heard nothing; 0 if there is none. For any thread. */
int64_t http_quiet_ms(const struct http *http);
/* Of all bodies so far, both ways. */
int64_t http_moved_bytes(const struct http *http);

/* About the latest reply. */
long http_status(const struct http *http);
/* Whether none came because the server's TLS key is not pinned. */
bool http_met_wrong_pin(const struct http *http);
/* Whether it was 429 or 503, which give ERR_BUSY whoever sent them. */
bool http_is_busy(const struct http *http);
/* At most an hour, and 0 if it did not say. */
int64_t http_retry_after_ms(const struct http *http);
/* How far its sender's clock was ahead of ours, to the second; 0 if it did not say. */
int64_t http_clock_lead_ms(const struct http *http);
