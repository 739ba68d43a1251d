/* What the files behind http.h share. For them alone. */
#pragma once

#include <curl/curl.h>
#include <pthread.h>
#include <stdatomic.h>

#include "common/http.h"
#include "common/proxy.h"

struct http {
    struct link link;
    CURLM *multi; /* only so that a call can be woken from another thread */
    CURL *easy;
    struct throttle *download, *upload;
    atomic_bool interrupted;
    _Atomic int64_t heard_ms; /* 0 between calls */
    int64_t moved_bytes, busy_patience_ms, shunned_until_ms, clock_lead_ms;
    struct text authority; /* the latest store's, */
    int authority_fd;      /* and a file in memory that holds it, or -1 */
    void (*look_for_pins)(struct http *http, void *context);
    void *look_context;
    void (*watch)(void *context);
    void *watch_context;
    bool met_wrong_pin;
    pthread_mutex_t lock; /* only for `pins` and `woken` */
    struct pins pins;
    pthread_cond_t woken;
    char detail[CURL_ERROR_SIZE];
};

/* One request and its reply. */
struct exchange {
    struct http *http;
    const struct http_call *call;
    struct url origin;
    struct proxy proxy;
    struct text body, problem;
    int64_t sent_bytes, header_bytes, deadline_ms;
    bool failed_here; /* and `err` says why */
    struct error *err;
};

/* http.c: sleeps until then, or until it is interrupted. */
void http_rest_until(struct http *http, int64_t until_ms);

/* http_tls.c: whom a handle believes. */
void http_tls_start(void);
void http_tls_share_sessions(CURL *easy);
/* The pins, or where there are none this machine's authorities. */
void http_tls_trust_project(struct http *http, CURL *easy);
bool http_tls_trust_store(struct http *http, const char *authority, struct error *err);
/* Neither such a connection nor its session serves another call. */
void http_tls_trust_anyone(CURL *easy);
/* Adds, as PEM, the first certificates that a handle with CURLOPT_CERTINFO was shown. */
void http_tls_add_chain(CURL *easy, int most, struct text *chain);

/* http_body.c: has the exchange send its call's body, and take the reply. */
void http_body_attach(struct exchange *exchange);
