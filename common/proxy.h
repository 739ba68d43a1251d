/* Which proxy the environment asks for. libcurl could choose by itself, but it would not say what
 * it chose, would look names up here for some proxies, and quotes a bad setting with its password.
 */
#pragma once

#include "common/text.h"

#define PROXY_URL_BYTES 1024

struct proxy {
    char url[PROXY_URL_BYTES]; /* for libcurl alone, as it may hold a password; "" for none */
    struct word name;          /* to show: HOST:PORT */
    const char *variable;      /* that chose it */
    bool has_tls, has_login;
};

/* Reads https_proxy, or else all_proxy, and no_proxy: each in lower case, or else in capitals. */
bool proxy_choose(const char *host, struct proxy *proxy, struct error *err);
