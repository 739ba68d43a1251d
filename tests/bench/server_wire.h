/* One request at a time to the server, over libcurl, noting how its TLS session began. */
#pragma once

#include <curl/curl.h>

#include "common/text.h"

enum wire_mode {
    WIRE_KEPT,    /* connections are kept alive */
    WIRE_RESUMED, /* a connection for each request, which offers a ticket */
    WIRE_FRESH,   /* a connection and a full handshake for each request */
};

struct wire {
    CURL *curl;
    const char *server_url;
    struct curl_slist *headers;
    char *body;
    struct text reply;
    bool is_resumed;
};

/* `owner` becomes CURLINFO_PRIVATE. The wire must not move. */
void wire_open(struct wire *wire, const char *server_url, const char *certificate_path,
               enum wire_mode mode, void *owner);
/* Takes `body`, which is NULL for a GET. The request can then be sent any number of times. */
void wire_prepare(struct wire *wire, const char *route, const char *token, char *body);
void wire_send(struct wire *wire, CURLM *multi);
void wire_close(struct wire *wire);
