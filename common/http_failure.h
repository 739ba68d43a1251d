/* Says why a call over libcurl got no answer, and what to do about it. For http_call.c alone. */
#pragma once

#include <curl/curl.h>

#include "common/link.h"
#include "common/proxy.h"

struct http_failure {
    const struct url *url;
    const struct proxy *proxy;
    CURL *easy;
    CURLcode code;
    const char *detail;
    struct text chain; /* the server's certificates as PEM, where they are wanted */
};

bool http_failure_wants_chain(const struct http_failure *failure);
/* Yields false, with ERR_UNTRUSTED for the server's certificate or pin and ERR_NETWORK otherwise.
 */
bool http_failure_explain(const struct http_failure *failure, struct error *err);
