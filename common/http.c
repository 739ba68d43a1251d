#include "common/http.h"

#include <curl/curl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/authorities.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/http_failure.h"
#include "common/protocol.h"

#define CONNECT_TIMEOUT_MS 20000L
#define STALL_MS 60000
#define REPLY_MAX_BYTES (16 * MIB)
#define PROBLEM_MAX_BYTES (16 * KIB)
#define RETRY_AFTER_MAX_SECONDS 3600
/* How soon a call that waits for its turn notices a new limit. */
#define LIMIT_CHECK_MS 100
#define MILLISECOND_NS 1000000

struct http {
    struct link link;
    CURLM *multi; /* only so that a call can be woken from another thread */
    CURL *easy;
    struct throttle *download, *upload;
    atomic_bool interrupted;
    _Atomic int64_t heard_ms; /* 0 between calls */
    int64_t moved_bytes;
    pthread_mutex_t lock; /* only for `woken` */
    pthread_cond_t woken;
    char detail[CURL_ERROR_SIZE];
};

struct exchange {
    struct http *http;
    const struct http_call *call;
    struct proxy proxy;
    struct text json, problem;
    int64_t sent_bytes, deadline_ms;
    bool failed_here; /* and `err` says why */
    struct error *err;
};

static void start_curl(void)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

static void set_trust(CURL *easy, const struct link *link)
{
    struct text pin = {0};

    if (!link->has_pin) {
        if (authorities_file())
            curl_easy_setopt(easy, CURLOPT_CAINFO, authorities_file());
        return;
    }
    text_add_string(&pin, "sha256//");
    base64_add(&pin, &link->pin, sizeof link->pin, BASE64_STANDARD);
    /* The pin replaces the authorities, and only if libcurl really took it. */
    if (curl_easy_setopt(easy, CURLOPT_PINNEDPUBLICKEY, pin.bytes) == CURLE_OK) {
        curl_easy_setopt(easy, CURLOPT_SSL_VERIFYPEER, 0L);
        curl_easy_setopt(easy, CURLOPT_SSL_VERIFYHOST, 0L);
        curl_easy_setopt(easy, CURLOPT_CAINFO, NULL);
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    }
    text_free(&pin);
}

struct http *http_open(const struct link *link)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct http *http = memory_new(1, sizeof *http);

    pthread_once(&once, start_curl);
    http->link = *link;
    pthread_mutex_init(&http->lock, NULL);
    clock_init_condition(&http->woken);
    http->multi = curl_multi_init();
    http->easy = curl_easy_init();
    if (!http->multi || !http->easy)
        abort();
    return http;
}

void http_close(struct http *http)
{
    if (!http)
        return;
    curl_easy_cleanup(http->easy);
    curl_multi_cleanup(http->multi);
    pthread_cond_destroy(&http->woken);
    pthread_mutex_destroy(&http->lock);
    free(http);
}

void http_interrupt(struct http *http)
{
    pthread_mutex_lock(&http->lock);
    http->interrupted = true;
    pthread_cond_signal(&http->woken);
    pthread_mutex_unlock(&http->lock);
    curl_multi_wakeup(http->multi);
}

void http_resume(struct http *http)
{
    http->interrupted = false;
}

void http_throttle(struct http *http, struct throttle *download, struct throttle *upload)
{
    http->download = download;
    http->upload = upload;
}

int64_t http_download_bytes_per_second(const struct http *http)
{
    return throttle_get(http->download);
}

int64_t http_quiet_ms(const struct http *http)
{
    const int64_t heard_ms = http->heard_ms;

    return heard_ms ? clock_monotonic_ms() - heard_ms : 0;
}

int64_t http_moved_bytes(const struct http *http)
{
    return http->moved_bytes;
}

long http_status(const struct http *http)
{
    long status = 0;

    curl_easy_getinfo(http->easy, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

int64_t http_retry_after_ms(const struct http *http)
{
    curl_off_t seconds = 0;

    curl_easy_getinfo(http->easy, CURLINFO_RETRY_AFTER, &seconds);
    return LESSER(GREATER(seconds, 0), RETRY_AFTER_MAX_SECONDS) * 1000;
}

static void rest_until(struct http *http, int64_t until_ms)
{
    pthread_mutex_lock(&http->lock);
    if (!http->interrupted)
        clock_wait_until(&http->woken, &http->lock, until_ms);
    pthread_mutex_unlock(&http->lock);
}

/* Returns how many of the bytes may be moved now, or 0 if the call must end. */
static int64_t await_turn(struct exchange *exchange, struct throttle *throttle, int64_t want_bytes)
{
    struct throttle_turn turn = throttle_book(throttle, want_bytes, clock_monotonic_ns());

    while (!exchange->http->interrupted) {
        const int64_t now_ms = clock_monotonic_ms(), due_ms = turn.at_ns / MILLISECOND_NS;

        /* Our own waiting is not the server's silence. */
        exchange->http->heard_ms = now_ms;
        if (turn.bytes_per_second != throttle_get(throttle))
            turn = throttle_book(throttle, want_bytes, clock_monotonic_ns());
        else if (now_ms >= due_ms)
            return turn.size_bytes;
        else if (now_ms >= exchange->deadline_ms)
            break;
        else
            rest_until(exchange->http, LESSER(due_ms, now_ms + LIMIT_CHECK_MS));
    }
    return 0;
}

static size_t on_received(char *bytes, size_t one, size_t size, void *context)
{
    struct exchange *exchange = context;
    const struct http_call *call = exchange->call;

    (void)one;
    exchange->http->heard_ms = clock_monotonic_ms();
    if (http_status(exchange->http) / 100 != 2) {
        text_add(&exchange->problem, bytes, size);
        return exchange->problem.size <= PROBLEM_MAX_BYTES ? size : 0;
    }
    for (size_t taken = 0, part; taken < size; taken += part) {
        part = (size_t)await_turn(exchange, exchange->http->download, (int64_t)(size - taken));
        if (part == 0)
            return 0;
        exchange->http->moved_bytes += (int64_t)size;
        exchange->failed_here = !call->sink(call->context, bytes + taken, part, exchange->err);
        if (exchange->failed_here)
            return 0;
    }
    return size;
}

static int64_t body_bytes(const struct exchange *exchange)
{
    const struct http_upload *upload = exchange->call->upload;

    return upload ? upload->size_bytes : (int64_t)exchange->json.size;
}

static size_t on_sending(char *bytes, size_t one, size_t room, void *context)
{
    struct exchange *exchange = context;
    const struct http_upload *upload = exchange->call->upload;
    const int64_t want_bytes = LESSER((int64_t)room, body_bytes(exchange) - exchange->sent_bytes);

    (void)one;
    if (want_bytes == 0)
        return 0;
    const int64_t size = await_turn(exchange, exchange->http->upload, want_bytes);
    if (size == 0)
        return CURL_READFUNC_ABORT;
    if (!upload) {
        memcpy(bytes, exchange->json.bytes + exchange->sent_bytes, (size_t)size);
    } else if (!file_read_at(upload->fd, bytes, (size_t)size,
                             upload->offset + exchange->sent_bytes)) {
        exchange->failed_here = !error_errno(exchange->err, "cannot read the file to send");
        return CURL_READFUNC_ABORT;
    }
    exchange->sent_bytes += size;
    exchange->http->moved_bytes += size;
    return (size_t)size;
}

/* libcurl begins again if a connection that it had kept turns out to be closed. */
static int on_rewind(void *context, curl_off_t offset, int origin)
{
    struct exchange *exchange = context;

    if (origin != SEEK_SET || offset != 0)
        return CURL_SEEKFUNC_CANTSEEK;
    exchange->sent_bytes = 0;
    return CURL_SEEKFUNC_OK;
}

static void set_route(CURL *easy, const struct exchange *exchange)
{
    const struct http_call *call = exchange->call;

    curl_easy_setopt(
        easy, CURLOPT_URL,
        path_printf("%s" API_PREFIX "%s", exchange->http->link.url.text, call->path).text);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "lull/" LULL_VERSION);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    /* The server closes idle connections after 30 s, and writing to one would look like an outage.
     */
    curl_easy_setopt(easy, CURLOPT_MAXAGE_CONN, 20L);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_TIMEOUT_MS);
    /* Routers forget a connection that is silent for minutes, as a parked one is. */
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPIDLE, 55L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPINTVL, 10L);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, (long)call->limit_ms);
    /* Even when empty, these two keep libcurl from reading the environment itself. */
    curl_easy_setopt(easy, CURLOPT_PROXY, exchange->proxy.url);
    curl_easy_setopt(easy, CURLOPT_NOPROXY, "");
    if (exchange->proxy.has_tls && authorities_file())
        curl_easy_setopt(easy, CURLOPT_PROXY_CAINFO, authorities_file());
}

static void set_body(CURL *easy, struct exchange *exchange)
{
    const bool is_file = exchange->call->upload != NULL;

    curl_easy_setopt(easy, is_file ? CURLOPT_UPLOAD : CURLOPT_POST, 1L);
    curl_easy_setopt(easy, is_file ? CURLOPT_INFILESIZE_LARGE : CURLOPT_POSTFIELDSIZE_LARGE,
                     (curl_off_t)body_bytes(exchange));
    curl_easy_setopt(easy, CURLOPT_READFUNCTION, on_sending);
    curl_easy_setopt(easy, CURLOPT_READDATA, exchange);
    curl_easy_setopt(easy, CURLOPT_SEEKFUNCTION, on_rewind);
    curl_easy_setopt(easy, CURLOPT_SEEKDATA, exchange);
}

static struct word range_of(const struct http_call *call)
{
    if (!call->part_bytes)
        return word_printf("%" PRId64 "-", call->from_byte);
    return word_printf("%" PRId64 "-%" PRId64, call->from_byte,
                       call->from_byte + call->part_bytes - 1);
}

static void prepare(struct exchange *exchange)
{
    const struct http_call *call = exchange->call;
    struct http *http = exchange->http;
    CURL *easy = http->easy;

    exchange->deadline_ms = call->limit_ms ? clock_monotonic_ms() + call->limit_ms : INT64_MAX;
    http->detail[0] = '\0';
    set_trust(easy, &http->link);
    set_route(easy, exchange);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, http->detail);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_received);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, exchange);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, call->method);
    if (call->from_byte || call->part_bytes)
        curl_easy_setopt(easy, CURLOPT_RANGE, range_of(call).text);
    if (call->json)
        json_add_text(&exchange->json, call->json);
    if (call->json || call->upload)
        set_body(easy, exchange);
}

static CURLcode perform(struct exchange *exchange, CURL *easy)
{
    struct http *http = exchange->http;
    const int64_t patience_ms = STALL_MS + exchange->call->patience_ms;
    CURLcode code = CURLE_ABORTED_BY_CALLBACK;
    curl_off_t sent_bytes = 0;
    int running = 1, queued;

    exchange->http->heard_ms = clock_monotonic_ms();
    curl_multi_add_handle(http->multi, easy);
    while (!http->interrupted && curl_multi_perform(http->multi, &running) == CURLM_OK && running) {
        const curl_off_t sent_before = sent_bytes;

        /* Sending a long body on a slow line is not silence. */
        curl_easy_getinfo(easy, CURLINFO_SIZE_UPLOAD_T, &sent_bytes);
        if (sent_bytes != sent_before)
            exchange->http->heard_ms = clock_monotonic_ms();
        const int64_t left_ms = exchange->http->heard_ms + patience_ms - clock_monotonic_ms();
        if (left_ms <= 0) {
            code = CURLE_OPERATION_TIMEDOUT;
            break;
        }
        curl_multi_poll(http->multi, NULL, 0, (int)left_ms, NULL);
    }
    const CURLMsg *message = curl_multi_info_read(http->multi, &queued);
    if (message)
        code = message->data.result;
    http->heard_ms = 0;
    curl_multi_remove_handle(http->multi, easy);
    return code;
}

/* libcurl keeps nothing of certificates that it refuses, so this shakes hands again, unchecked, to
 * see them. That connection carries no request, and neither it nor its session is used again. */
static void fetch_chain(struct exchange *exchange, struct text *chain)
{
    struct curl_certinfo *shown = NULL;
    CURL *easy = curl_easy_init();

    if (!easy)
        abort();
    set_route(easy, exchange);
    curl_easy_setopt(easy, CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, 1L);
    curl_easy_setopt(easy, CURLOPT_SSL_SESSIONID_CACHE, 0L);
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYPEER, 0L);
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYHOST, 0L);
    curl_easy_setopt(easy, CURLOPT_CERTINFO, 1L);
    if (perform(exchange, easy) == CURLE_OK)
        curl_easy_getinfo(easy, CURLINFO_CERTINFO, &shown);
    for (int i = 0; shown && i < shown->num_of_certs; i++)
        for (const struct curl_slist *field = shown->certinfo[i]; field; field = field->next)
            if (text_starts_with(field->data, "Cert:"))
                text_add_string(chain, field->data + strlen("Cert:"));
    curl_easy_cleanup(easy);
}

static bool explain_failure(struct exchange *exchange, CURLcode code, struct error *err)
{
    const struct http *http = exchange->http;
    struct http_failure failure = {&http->link.url, &exchange->proxy, http->easy, code,
                                   .detail =
                                       http->detail[0] ? http->detail : curl_easy_strerror(code)};

    if (http_failure_wants_chain(&failure))
        fetch_chain(exchange, &failure.chain);
    http_failure_explain(&failure, err);
    text_free(&failure.chain);
    return false;
}

static enum error_code code_of_status(long status)
{
    switch (status) {
    case 401:
        return ERR_NO_LOGIN;
    case 403:
        return ERR_FORBIDDEN;
    case 404:
        return ERR_NOT_FOUND;
    case 409:
        return ERR_CONFLICT;
    case 410:
        return ERR_GONE;
    case 413:
        return ERR_TOO_LARGE;
    default:
        return status == 429 || status >= 500 ? ERR_BUSY : ERR_INVALID;
    }
}

static bool explain_problem(const struct exchange *exchange, long status, struct error *err)
{
    json_t *problem;

    if (json_parse(exchange->problem.bytes, exchange->problem.size, &problem, err) &&
        json_string_at(problem, "detail")[0])
        error_record(err, code_of_status(status), "%s", json_string_at(problem, "detail"));
    else /* Something in between answered, so its status says nothing about our request. */
        error_record(err, ERR_NETWORK, "%s answered with HTTP status %ld, and not as lull does",
                     exchange->http->link.url.text, status);
    json_decref(problem);
    return false;
}

bool http_stream(struct http *http, const struct http_call *call, struct error *err)
{
    struct exchange exchange = {http, call, .err = err};
    struct curl_slist *headers = NULL;

    curl_easy_reset(http->easy);
    if (!proxy_choose(http->link.url.host, &exchange.proxy, err))
        return false;
    prepare(&exchange);
    if (http->link.token[0])
        headers = curl_slist_append(headers,
                                    word_printf("Authorization: Bearer %s", http->link.token).text);
    if (call->json)
        headers = curl_slist_append(headers, "Content-Type: application/json");
    curl_easy_setopt(http->easy, CURLOPT_HTTPHEADER, headers);
    const CURLcode code = perform(&exchange, http->easy);
    const long status = http_status(http);
    const bool ok = exchange.failed_here ? false
                    : status >= 300      ? explain_problem(&exchange, status, err)
                                    : code == CURLE_OK || explain_failure(&exchange, code, err);
    curl_slist_free_all(headers);
    text_free(&exchange.json);
    text_free(&exchange.problem);
    return ok;
}

struct bounded_body {
    struct text *body;
    int64_t limit_bytes;
};

static bool collect(void *context, const char *bytes, size_t size, struct error *err)
{
    const struct bounded_body *bounded = context;

    if ((int64_t)(bounded->body->size + size) > bounded->limit_bytes)
        return error_set(err, ERR_TOO_LARGE, "the server's reply is larger than the limit of %s",
                         word_bytes(bounded->limit_bytes).text);
    text_add(bounded->body, bytes, size);
    return true;
}

bool http_fetch(struct http *http, struct http_call call, int64_t limit_bytes, struct text *body,
                struct error *err)
{
    call.sink = collect;
    call.context = &(struct bounded_body){body, limit_bytes};
    return http_stream(http, &call, err);
}

bool http_fetch_json(struct http *http, struct http_call call, json_t **reply, struct error *err)
{
    struct text body = {0};

    *reply = NULL;
    const bool ok = http_fetch(http, call, REPLY_MAX_BYTES, &body, err) &&
                    (json_parse(body.bytes, body.size, reply, err) ||
                     error_set(err, ERR_NETWORK, "%s does not answer as a lull server does",
                               http->link.url.text));
    text_free(&body);
    return ok;
}

bool http_get(struct http *http, const char *path, json_t **reply, struct error *err)
{
    return http_fetch_json(http, (struct http_call){.path = path}, reply, err);
}

bool http_post(struct http *http, const char *path, json_t *body, json_t **reply, struct error *err)
{
    const bool ok =
        http_fetch_json(http, (struct http_call){"POST", path, .json = body}, reply, err);

    json_decref(body);
    return ok;
}
