#include "server/http/transport.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/device.h"
#include "common/protocol.h"
#include "server/http/listener.h"
#include "server/http/workers.h"

#define MOST_CONNECTION_THREADS 8
#define IDLE_SECONDS 30U
#define CONNECTION_BYTES ((size_t)(32 * KIB))
/* A body that has been refused on the way is read this much further, so that the reply can go. */
#define MOST_DISCARDED_BYTES (128 * MIB)
/* X25519 first: a handshake costs a third of what it does with P-384. */
#define TLS_PRIORITIES                                                                             \
    "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2:-GROUP-ALL:+GROUP-X25519:+GROUP-SECP256R1:%"       \
    "SERVER_PRECEDENCE"

struct transport {
    const struct transport_options *options;
    struct MHD_Daemon *daemon;
    struct workers *workers, *file_workers;

    pthread_mutex_t lock;
    pthread_cond_t is_quiet;
    int64_t parked;
    bool is_stopping;
};

bool request_park(struct request *request, request_handler *continuation, struct error *err)
{
    struct transport *transport = request->transport;

    pthread_mutex_lock(&transport->lock);
    request->is_parked = !transport->is_stopping;
    transport->parked += request->is_parked;
    pthread_mutex_unlock(&transport->lock);
    if (!request->is_parked)
        return error_set(err, ERR_BUSY, "the server is stopping");
    request->continuation = continuation;
    MHD_suspend_connection(request->connection);
    return true;
}

void request_resume(struct request *request)
{
    struct transport *transport = request->transport;

    MHD_resume_connection(request->connection);
    pthread_mutex_lock(&transport->lock);
    if (--transport->parked == 0 && transport->is_stopping)
        pthread_cond_broadcast(&transport->is_quiet);
    pthread_mutex_unlock(&transport->lock);
}

static bool parse_and_handle(struct request *request, struct error *err)
{
    if (text_equal(request->route->method, "POST") &&
        !json_parse(request->body.bytes, request->body.size, &request->json, err))
        return error_prefix(err, "the request's body");
    text_free(&request->body);
    return request->route->handle(request, err);
}

static void run_handler(struct request *request, request_handler *handler)
{
    struct error err;

    if (!handler(request, &err))
        reply_problem(request, 0, &err);
}

static void work(struct request *request)
{
    run_handler(request, parse_and_handle);
    request_resume(request);
}

static bool hand_to_worker(struct request *request, struct error *err)
{
    const struct transport *transport = request->transport;

    if (!request_park(request, NULL, err))
        return false;
    workers_add(request->route->thread == ON_WORKER ? transport->workers : transport->file_workers,
                request);
    return true;
}

static bool path_matches(const char *pattern, const char *path, struct request *request)
{
    for (int part = 0; *pattern; pattern++) {
        const size_t size = strcspn(path, "/");

        if (*pattern == '*' ? size == 0 || size >= ROUTE_PART_BYTES : *pattern != *path)
            return false;
        if (*pattern == '*')
            snprintf(request->parts[part++], ROUTE_PART_BYTES, "%.*s", (int)size, path);
        path += *pattern == '*' ? size : 1;
    }
    return !*path;
}

/* Makes the reply itself if there is none. */
static bool find_route(struct request *request, const char *method, const char *url)
{
    const char *path = text_starts_with(url, API_PREFIX) ? url + strlen(API_PREFIX) : "";
    struct text allowed = {0};
    struct error err;

    for (const struct route *route = request->transport->options->routes;
         route->method && !request->route; route++) {
        if (!path_matches(route->pattern, path, request))
            continue;
        text_add_item(&allowed, route->method);
        if (text_equal(route->method, text_equal(method, "HEAD") ? "GET" : method))
            request->route = route;
    }
    if (!request->route && allowed.size) {
        error_record(&err, ERR_INVALID, "this path takes only %s", allowed.bytes);
        reply_problem(request, MHD_HTTP_METHOD_NOT_ALLOWED, &err);
        MHD_add_response_header(request->response, "Allow", allowed.bytes);
    } else if (!request->route) {
        error_record(&err, ERR_NOT_FOUND,
                     "this lull server has nothing at %.100s; its API is under " API_PREFIX, url);
        reply_problem(request, 0, &err);
    }
    text_free(&allowed);
    return request->route != NULL;
}

static bool check_size(const struct request *request, int64_t size_bytes, struct error *err)
{
    return size_bytes <= request->route->most_body_bytes ||
           error_set(err, ERR_TOO_LARGE, "the request's body is larger than the limit of %s",
                     word_bytes(request->route->most_body_bytes).text);
}

static bool accept_request(struct request *request, struct error *err)
{
    return check_size(request, request->declared_bytes, err) &&
           request->transport->options->admit(request, err) &&
           (!request->route->prepare || request->route->prepare(request, err));
}

static enum MHD_Result gather_hops(void *hops, enum MHD_ValueKind kind, const char *name,
                                   const char *value)
{
    (void)kind;
    if (value && strcasecmp(name, "X-Forwarded-For") == 0)
        text_add_item(hops, value);
    return MHD_YES;
}

static void find_caller(struct request *request)
{
    const struct proxies *proxies = &request->transport->options->proxies;
    struct text hops = {0};

    request->address = address_of_socket(
        MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)
            ->client_addr);
    request->is_proxied = proxies_include(proxies, &request->address);
    if (!request->is_proxied)
        return;
    MHD_get_connection_values(request->connection, MHD_HEADER_KIND, gather_hops, &hops);
    request->address = proxies_find_caller(proxies, request->address, text_string(&hops));
    text_free(&hops);
}

static enum MHD_Result begin(struct request *request, const char *method, const char *url)
{
    const char *length = request_header(request, "Content-Length");
    const bool is_chunked = request_header(request, "Transfer-Encoding");

    request->declared_bytes = is_chunked ? -1 : length ? strtoll(length, NULL, 10) : 0;
    find_caller(request);
    if (find_route(request, method, url))
        run_handler(request, accept_request);
    /* A refusal now ends the connection, which is worth it only to be spared a body. */
    request->is_unread = request->response && request->declared_bytes != 0;
    return request->is_unread
               ? MHD_queue_response(request->connection, request->status, request->response)
               : MHD_YES;
}

static enum MHD_Result take_body(struct request *request, const char *bytes, size_t size)
{
    struct error err;

    request->received_bytes += (int64_t)size;
    if (request->response)
        return (request->discarded_bytes += (int64_t)size) <= MOST_DISCARDED_BYTES ? MHD_YES
                                                                                   : MHD_NO;
    if (!check_size(request, request->received_bytes, &err) ||
        (request->sink && !request->sink(request, bytes, size, &err)))
        reply_problem(request, 0, &err);
    else if (!request->sink)
        text_add(&request->body, bytes, size);
    return MHD_YES;
}

static enum MHD_Result finish(struct request *request)
{
    request->is_parked = false;
    if (request->continuation)
        run_handler(request, request->continuation);
    else if (!request->response)
        run_handler(request,
                    request->route->thread == ON_CONNECTION ? parse_and_handle : hand_to_worker);
    return request->is_parked
               ? MHD_YES
               : MHD_queue_response(request->connection, request->status, request->response);
}

/* libmicrohttpd calls this with the headers, with each part of the body, once more at the body's
 * end, and again after each resume. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *url,
                                  const char *method, const char *version, const char *bytes,
                                  size_t *size, void **place)
{
    struct transport *transport = context;
    struct request *request = *place;
    const size_t taken = *size;

    (void)version;
    *size = 0;
    if (request)
        return taken ? take_body(request, bytes, taken) : finish(request);
    request = *place = memory_new(1, sizeof *request);
    request->server = transport->options->server;
    request->transport = transport;
    request->connection = connection;
    return begin(request, method, url);
}

static void on_completed(void *context, struct MHD_Connection *connection, void **place,
                         enum MHD_RequestTerminationCode how)
{
    struct request *request = *place;

    (void)context;
    if (!request)
        return;
    if (request->is_unread && how == MHD_REQUEST_TERMINATED_COMPLETED_OK)
        listener_linger(fcntl(
            MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
            F_DUPFD_CLOEXEC, 0));
    if (request->state)
        request->free_state(request->state);
    if (request->response)
        MHD_destroy_response(request->response);
    json_decref(request->json);
    text_free(&request->body);
    free(request);
    *place = NULL;
}

static void free_transport(struct transport *transport)
{
    workers_stop(transport->workers);
    workers_stop(transport->file_workers);
    free(transport);
}

bool transport_start(const struct transport_options *options, struct transport **started,
                     struct error *err)
{
    struct transport *transport = memory_new(1, sizeof *transport);
    const unsigned threads =
        (unsigned)LESSER(GREATER(device_cpu_threads(), 2), MOST_CONNECTION_THREADS);

    *transport = (struct transport){
        options, .workers = workers_start(work), .file_workers = workers_start(work),
        .lock = PTHREAD_MUTEX_INITIALIZER, .is_quiet = PTHREAD_COND_INITIALIZER};
    /* Poll, not epoll: in epoll mode, 0.9.75 spins a core while any TLS handshake is pending. */
    transport->daemon = MHD_start_daemon(
        MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_TLS | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL,
        on_request, transport, MHD_OPTION_LISTEN_SOCKET, options->socket,
        MHD_OPTION_THREAD_POOL_SIZE, threads, MHD_OPTION_CONNECTION_LIMIT,
        (unsigned)options->most_connections, MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_BYTES, MHD_OPTION_NOTIFY_COMPLETED,
        on_completed, NULL, MHD_OPTION_HTTPS_MEM_CERT, options->certificate.chain.bytes,
        MHD_OPTION_HTTPS_MEM_KEY, options->certificate.key.bytes, MHD_OPTION_HTTPS_PRIORITIES,
        TLS_PRIORITIES, MHD_OPTION_END);
    if (!transport->daemon) {
        free_transport(transport);
        return error_set(err, ERR_SYSTEM, "libmicrohttpd did not start; was it built with TLS?");
    }
    *started = transport;
    return true;
}

void transport_stop(struct transport *transport)
{
    pthread_mutex_lock(&transport->lock);
    transport->is_stopping = true;
    while (transport->parked > 0)
        pthread_cond_wait(&transport->is_quiet, &transport->lock);
    pthread_mutex_unlock(&transport->lock);
    MHD_stop_daemon(transport->daemon);
    free_transport(transport);
}
