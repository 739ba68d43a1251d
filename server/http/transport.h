/* HTTPS, over libmicrohttpd. Before a handler sees a request, this has found its route, admitted
 * its caller, held its body to the route's limit, and parsed that. */
#pragma once

#include "server/http/certificate.h"
#include "server/http/request.h"

struct transport_options {
    int socket; /* listening; the transport takes it over */
    struct certificate certificate;
    struct proxies proxies;
    int64_t most_connections;
    const struct route *routes; /* ended by an empty one */
    request_handler *admit;     /* sets the request's caller, or refuses it */
    struct server *server;
};

/* The options must last until transport_stop. */
bool transport_start(const struct transport_options *options, struct transport **transport,
                     struct error *err);
/* Refuses new work, and waits for every parked request to be resumed. */
void transport_stop(struct transport *transport);
