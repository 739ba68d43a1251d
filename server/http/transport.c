#include "server/http/transport.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/device.h"
#include "server/http/browsers.h"
#include "server/http/caller.h"
#include "server/http/listener.h"
#include "server/http/loop.h"
#include "server/http/readers.h"
#include "server/http/routing.h"
#include "server/http/stream.h"
#include "server/http/workers.h"
#include "server/metrics.h"
#include "server/tokens.h"

#define MOST_LOOPS 8
/* A refused body up to this size is read, which costs less than the client's next handshake. */
#define SMALL_BODY_BYTES (64 * KIB)
/* For all the larger bodies that are in memory, waiting for their ends. */
#define MOST_BOOKED_BYTES (128 * MIB)
/* A body that has been refused on the way is read this much further, so that the reply can go. */
#define MOST_DISCARDED_BYTES (128 * MIB)

struct transport {
    const struct transport_options *options;
    struct doorway *doorway;
    struct loop *loops[MOST_LOOPS];
    int loop_count, next_loop;
    struct workers *workers, *file_workers;
    struct readers *readers;
    struct rates *rates[RATION_COUNT];
    _Atomic int64_t booked_bytes, revocation_count;

    pthread_mutex_t lock;
    pthread_cond_t is_quiet;
    int64_t parked;
    atomic_bool is_stopping;
};

static bool check_running(const struct transport *transport, struct error *err)
{
    return !transport->is_stopping || error_set(err, ERR_BUSY, "the server is stopping");
}

bool request_park(struct request *request, request_handler *continuation, struct error *err)
{
    struct transport *transport = request->transport;

    pthread_mutex_lock(&transport->lock);
    request->is_parked = check_running(transport, err);
    transport->parked += request->is_parked;
    pthread_mutex_unlock(&transport->lock);
    if (!request->is_parked)
        return false;
    metrics_add(METRIC_REQUESTS_PARKED, 1);
    request->continuation = continuation;
    MHD_suspend_connection(request->connection);
    return true;
}

void request_resume(struct request *request)
{
    struct transport *transport = request->transport;

    metrics_add(METRIC_REQUESTS_PARKED, -1);
    peer_resume(request->peer);
    pthread_mutex_lock(&transport->lock);
    if (--transport->parked == 0 && transport->is_stopping)
        pthread_cond_broadcast(&transport->is_quiet);
    pthread_mutex_unlock(&transport->lock);
}

bool request_take_ration(struct request *request, enum ration ration, struct pace pace,
                         uint64_t key)
{
    const int64_t wait_ns =
        rates_take(request->transport->rates[ration], pace, key, clock_monotonic_ns());

    if (wait_ns)
        request->rest_seconds = (unsigned)((wait_ns - 1) / 1000000000 + 1);
    return !wait_ns;
}

void request_announce_revocation(struct request *request)
{
    request->transport->revocation_count++;
}

/* The count is read first, so that a revocation which `admit` does not yet see is not missed. */
static bool admit(struct request *request, struct error *err)
{
    const int64_t revocation_count = request->transport->revocation_count;

    if (!request->transport->options->admit(request, err))
        return false;
    request->revocations_seen = revocation_count;
    return true;
}

bool request_readmit(struct request *request, struct error *err)
{
    return (request->revocations_seen == request->transport->revocation_count &&
            !(request->caller.expires_ms &&
              token_has_expired(&request->caller, clock_wall_ms()))) ||
           admit(request, err);
}

static void drop_body(struct request *request)
{
    text_free(&request->body);
    if (request->booked_bytes)
        request->transport->booked_bytes -= request->booked_bytes;
    request->booked_bytes = 0;
}

static bool keep_body(struct request *request, const char *bytes, size_t size, struct error *err)
{
    if (request->received_bytes > SMALL_BODY_BYTES) {
        request->booked_bytes += (int64_t)size;
        request->transport->booked_bytes += (int64_t)size;
        if (request->transport->booked_bytes > MOST_BOOKED_BYTES)
            return error_set(err, ERR_BUSY, "the server is taking in too many large requests");
    }
    text_add(&request->body, bytes, size);
    return true;
}

static bool parse_and_handle(struct request *request, struct error *err)
{
    if (!check_running(request->transport, err) || !request_readmit(request, err))
        return false;
    if (text_equal(request->route->method, "POST") &&
        (request->body.size || request->route->most_body_bytes != ROUTE_OPTIONAL_BODY) &&
        !json_parse_into(&request->arena, request->body.bytes, request->body.size, &request->json,
                         err))
        return error_prefix(err, "the request's body");
    drop_body(request);
    return (request->wrapper ? request->wrapper : request->route->handle)(request, err);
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

    if (request->route->thread == ON_READER)
        return readers_take(request, parse_and_handle, err);
    if (!request_park(request, NULL, err))
        return false;
    workers_add(request->route->thread == ON_WORKER ? transport->workers : transport->file_workers,
                request, 0);
    return true;
}

static void answer_with_file(struct request *request, const char *method,
                             const struct web_file *file)
{
    const int64_t per_second = request->transport->options->requests_per_second;
    struct error err;

    if (!text_equal(method, "GET"))
        routing_answer_other_method(request, method, "GET");
    else if (check_running(request->transport, &err) &&
             caller_check_file_rate(request, per_second, &err))
        browsers_reply_file(request, file);
    else
        reply_problem(request, 0, &err);
}

static bool check_size(const struct request *request, int64_t size_bytes, struct error *err)
{
    return size_bytes <= request->route->most_body_bytes ||
           error_set(err, ERR_TOO_LARGE, "the request's body is larger than the limit of %s",
                     word_bytes(request->route->most_body_bytes).text);
}

static bool accept_request(struct request *request, struct error *err)
{
    if (!check_running(request->transport, err) ||
        !check_size(request, request->declared_bytes, err))
        return false;
    const bool is_admitted = admit(request, err);
    return caller_check_rate(request, request->transport->options->requests_per_second, err) &&
           is_admitted && (!request->route->prepare || request->route->prepare(request, err));
}

static enum MHD_Result send_reply(struct request *request)
{
    const unsigned status = request->status;

    metrics_add(status < 400    ? METRIC_REPLIES_2XX
                : status == 429 ? METRIC_REPLIES_429
                : status < 500  ? METRIC_REPLIES_4XX
                : status == 503 ? METRIC_REPLIES_503
                                : METRIC_REPLIES_5XX,
                1);
    browsers_add_headers(request);
    return MHD_queue_response(request->connection, status, request->response);
}

static enum MHD_Result begin(struct request *request, const char *method, const char *url)
{
    const struct transport_options *options = request->transport->options;
    const char *length = request_header(request, "Content-Length");
    const bool is_chunked = request_header(request, "Transfer-Encoding");
    const struct web_file file = browsers_find_file(url);

    request->declared_bytes = is_chunked ? -1 : length ? strtoll(length, NULL, 10) : 0;
    request->only_reads = text_equal(method, "GET") || text_equal(method, "OPTIONS");
    caller_find_address(request, &options->proxies);
    if (file.text)
        answer_with_file(request, method, &file);
    else if (routing_find(request, options, method, url))
        run_handler(request, accept_request);
    /* A refusal now ends the connection, which is worth it only to be spared a body. */
    request->is_unread =
        request->response && (is_chunked || request->declared_bytes > SMALL_BODY_BYTES);
    return request->is_unread ? send_reply(request) : MHD_YES;
}

static enum MHD_Result take_body(struct request *request, const char *bytes, size_t size)
{
    struct error err;

    peer_note_body(request->peer, size);
    request->received_bytes += (int64_t)size;
    if (request->response)
        return (request->discarded_bytes += (int64_t)size) <= MOST_DISCARDED_BYTES ? MHD_YES
                                                                                   : MHD_NO;
    if (!check_size(request, request->received_bytes, &err) || !request_readmit(request, &err) ||
        !(request->sink ? request->sink : keep_body)(request, bytes, size, &err)) {
        drop_body(request);
        reply_problem(request, 0, &err);
    }
    return MHD_YES;
}

static bool go_on(struct request *request, struct error *err)
{
    return request_readmit(request, err) && request->continuation(request, err);
}

static enum MHD_Result finish(struct request *request)
{
    peer_end_body(request->peer);
    request->is_parked = false;
    if (request->continuation)
        run_handler(request, go_on);
    else if (!request->response)
        run_handler(request,
                    request->route->thread == ON_CONNECTION ? parse_and_handle : hand_to_worker);
    return request->is_parked ? MHD_YES : send_reply(request);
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

    *size = 0;
    if (request)
        return taken ? take_body(request, bytes, taken) : finish(request);
    request = *place = memory_new(1, sizeof *request);
    request->server = transport->options->server;
    request->transport = transport;
    request->readers = transport->readers;
    request->connection = connection;
    request->is_head = text_equal(method, "HEAD");
    request->lacks_chunks = text_equal(version, MHD_HTTP_VERSION_1_0);
    request->peer = peer_begin_request(connection);
    return begin(request, request->is_head ? "GET" : method, url);
}

static void on_completed(void *context, struct MHD_Connection *connection, void **place,
                         enum MHD_RequestTerminationCode how)
{
    struct request *request = *place;

    (void)context, (void)connection;
    if (!request)
        return;
    if (request->is_unread && how == MHD_REQUEST_TERMINATED_COMPLETED_OK)
        listener_linger(fcntl(peer_arrival(request->peer)->socket, F_DUPFD_CLOEXEC, 0));
    peer_end_request(request->peer);
    stream_close(request);
    readers_free_seat(request);
    if (request->state)
        request->free_state(request->state);
    if (request->response)
        MHD_destroy_response(request->response);
    arena_free(&request->arena);
    text_free(&request->note);
    drop_body(request);
    free(request);
    *place = NULL;
}

static void welcome(void *context, const struct arrival *arrival)
{
    struct transport *transport = context;

    loop_add(transport->loops[transport->next_loop], arrival);
    transport->next_loop = (transport->next_loop + 1) % transport->loop_count;
}

bool transport_start(const struct transport_options *options, struct transport **started,
                     struct error *err)
{
    struct transport *transport = memory_new(1, sizeof *transport);
    const int loop_count = LESSER(GREATER(device_cpu_threads(), 2), MOST_LOOPS);

    *transport =
        (struct transport){options,
                           doorway_new(&(struct doorway_options){
                               options->socket, &options->proxies, options->most_connections,
                               options->address_connections, welcome, transport}),
                           .workers = workers_start(work, WORKERS_MOST_THREADS, 0),
                           .file_workers = workers_start(work, WORKERS_MOST_THREADS, 0),
                           .readers = readers_start(options->most_connections),
                           .lock = PTHREAD_MUTEX_INITIALIZER,
                           .is_quiet = PTHREAD_COND_INITIALIZER};
    for (int i = 0; i < RATION_COUNT; i++)
        transport->rates[i] = rates_new();
    const struct loop_options shared = {options->tls, transport->doorway, on_request, on_completed,
                                        transport};
    for (; transport->loop_count < loop_count; transport->loop_count++) {
        if (!loop_start(&shared, &transport->loops[transport->loop_count], err)) {
            transport_refuse(transport);
            transport_stop(transport);
            return false;
        }
    }
    doorway_open(transport->doorway);
    *started = transport;
    return true;
}

void transport_refuse(struct transport *transport)
{
    pthread_mutex_lock(&transport->lock);
    transport->is_stopping = true;
    pthread_mutex_unlock(&transport->lock);
    doorway_close(transport->doorway);
}

void transport_stop(struct transport *transport)
{
    pthread_mutex_lock(&transport->lock);
    while (transport->parked > 0)
        pthread_cond_wait(&transport->is_quiet, &transport->lock);
    pthread_mutex_unlock(&transport->lock);
    for (int i = 0; i < transport->loop_count; i++)
        loop_ask_to_stop(transport->loops[i]);
    for (int i = 0; i < transport->loop_count; i++)
        loop_join(transport->loops[i]);
    workers_stop(transport->workers);
    workers_stop(transport->file_workers);
    readers_stop(transport->readers);
    doorway_free(transport->doorway);
    for (int i = 0; i < RATION_COUNT; i++)
        free(transport->rates[i]);
    free(transport);
}
