/* HTTP or HTTPS, over libmicrohttpd. Before a handler sees a request, this has found its route,
 * admitted its caller, held that to its rate and the body to the route's limit, and parsed that. */
#pragma once

#include "server/http/request.h"
#include "server/http/tls.h"

struct transport_options {
    int socket;      /* listening; the transport takes it over */
    struct tls *tls; /* NULL for plain HTTP */
    struct proxies proxies;
    int64_t most_connections;
    int64_t address_connections, requests_per_second; /* 0 is no limit */
    const struct route *routes;                       /* ended by an empty one */
    const char *const *root_paths; /* of routes that also answer without /api/v1; ended by NULL */
    request_handler *admit; /* sets the request's caller, or refuses it; may be called again */
    struct server *server;
};

/* The options must last until transport_stop. */
bool transport_start(const struct transport_options *options, struct transport **transport,
                     struct error *err);
/* Accepts no more connections, and answers new requests with 503. */
void transport_refuse(struct transport *transport);
/* Then: waits for every parked request to be resumed, and gives the replies a moment to leave. */
void transport_stop(struct transport *transport);
