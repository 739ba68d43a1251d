#include "tests/bench/server_wire.h"

#include <stdlib.h>

#include "tests/bench/server_ticket.h"

/* Longer than the server parks an agent. */
#define GIVE_UP_SECONDS 120L

static size_t on_body(char *bytes, size_t size, size_t count, void *context)
{
    struct wire *wire = context;
    const struct curl_tlssessioninfo *tls;

    /* The session is there to ask only while the transfer is. */
    if (wire->reply.size == 0 &&
        curl_easy_getinfo(wire->curl, CURLINFO_TLS_SSL_PTR, &tls) == CURLE_OK &&
        tls->backend == CURLSSLBACKEND_GNUTLS && tls->internals) {
        wire->is_resumed = gnutls_session_is_resumed(tls->internals);
        ticket_keep(tls->internals);
    }
    text_add(&wire->reply, bytes, size * count);
    return size * count;
}

void wire_open(struct wire *wire, const char *server_url, const char *certificate_path,
               enum wire_mode mode, void *owner)
{
    CURL *curl = curl_easy_init();

    *wire = (struct wire){.curl = curl, .server_url = server_url};
    if (mode == WIRE_RESUMED)
        ticket_enable();
    curl_easy_setopt(curl, CURLOPT_PRIVATE, owner);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, GIVE_UP_SECONDS);
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_CAINFO, certificate_path);
    curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    curl_easy_setopt(curl, CURLOPT_FORBID_REUSE, (long)(mode != WIRE_KEPT));
    curl_easy_setopt(curl, CURLOPT_SSL_SESSIONID_CACHE, 0L);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, wire);
}

void wire_prepare(struct wire *wire, const char *route, const char *token, char *body)
{
    struct text url = {0};

    free(wire->body);
    wire->body = body;
    curl_slist_free_all(wire->headers);
    wire->headers = curl_slist_append(NULL, word_printf("Authorization: Bearer %s", token).text);
    if (body) {
        wire->headers = curl_slist_append(wire->headers, "Content-Type: application/json");
        wire->headers = curl_slist_append(wire->headers, "Expect:");
        curl_easy_setopt(wire->curl, CURLOPT_POSTFIELDS, body);
    } else {
        curl_easy_setopt(wire->curl, CURLOPT_HTTPGET, 1L);
    }
    curl_easy_setopt(wire->curl, CURLOPT_HTTPHEADER, wire->headers);
    text_printf(&url, "%s/api/v1%s", wire->server_url, route);
    curl_easy_setopt(wire->curl, CURLOPT_URL, url.bytes);
    text_free(&url);
}

void wire_send(struct wire *wire, CURLM *multi)
{
    text_clear(&wire->reply);
    wire->is_resumed = false;
    curl_multi_add_handle(multi, wire->curl);
}

void wire_close(struct wire *wire)
{
    curl_easy_cleanup(wire->curl);
    curl_slist_free_all(wire->headers);
    free(wire->body);
    text_free(&wire->reply);
}
