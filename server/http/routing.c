#include "server/http/routing.h"

#include <string.h>

#include "common/protocol.h"
#include "server/http/browsers.h"

static void refuse_method(struct request *request, const char *allowed)
{
    struct error err;

    error_record(&err, ERR_INVALID, "this path takes only %s", allowed);
    reply_problem(request, MHD_HTTP_METHOD_NOT_ALLOWED, &err);
    reply_set_header(request, "Allow", allowed);
}

void routing_answer_other_method(struct request *request, const char *method, const char *allowed)
{
    if (text_equal(method, "OPTIONS") && strstr(allowed, "GET"))
        browsers_reply_preflight(request);
    else
        refuse_method(request, allowed);
}

static void answer_unknown_path(struct request *request, const char *url)
{
    struct error err;

    if (request->only_reads && !text_starts_with(url, API_PREFIX) && browsers_reply_lost(request))
        return;
    error_record(&err, ERR_NOT_FOUND,
                 "this lull server has nothing at %.100s; its API is under " API_PREFIX, url);
    reply_problem(request, 0, &err);
}

bool routing_find(struct request *request, const struct transport_options *options,
                  const char *method, const char *url)
{
    const char *path = text_starts_with(url, API_PREFIX)           ? url + strlen(API_PREFIX)
                       : names_find(options->root_paths, url) >= 0 ? url
                                                                   : "";
    struct text allowed = {0};

    for (const struct route *route = options->routes; route->method && !request->route; route++) {
        if (!path_matches(route->pattern, path, request->parts))
            continue;
        text_add_item(&allowed, route->method);
        if (text_equal(route->method, method))
            request->route = route;
    }
    if (!request->route && allowed.size)
        routing_answer_other_method(request, method, allowed.bytes);
    else if (!request->route)
        answer_unknown_path(request, url);
    text_free(&allowed);
    return request->route != NULL;
}
