/* Making a call: where it goes, running it, saying why it failed, and trying again. */
#include <inttypes.h>
#include <stdlib.h>

#include "common/authorities.h"
#include "common/backoff.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/http_failure.h"
#include "common/http_parts.h"
#include "common/log.h"
#include "common/protocol.h"

#define CONNECT_TIMEOUT_MS 20000L
#define STALL_MS 60000
#define BUSY_LONGEST_MS 5000
#define WATCH_EVERY_MS 250

static void set_route(CURL *easy, const struct exchange *exchange)
{
    const struct http_call *call = exchange->call;

    curl_easy_setopt(
        easy, CURLOPT_URL,
        call->store ? call->store->url
                    : path_printf("%s" API_PREFIX "%s", exchange->origin.text, call->path).text);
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

static struct word range_of(const struct http_call *call)
{
    if (!call->part_bytes)
        return word_printf("%" PRId64 "-", call->from_byte);
    return word_printf("%" PRId64 "-%" PRId64, call->from_byte,
                       call->from_byte + call->part_bytes - 1);
}

static bool choose_peer(struct exchange *exchange, struct error *err)
{
    const struct http_store *store = exchange->call->store;
    struct http *http = exchange->http;

    if (!store) {
        exchange->origin = http->link.url;
        if (exchange->call->is_anonymous && exchange->call->takes_any_key)
            http_tls_trust_anyone(http->easy);
        else
            http_tls_trust_project(http, http->easy);
        return true;
    }
    if (!store->may_be_plain && !text_starts_with(store->url, "https://"))
        return error_set(err, ERR_INVALID, "the store's URL does not begin with https://");
    /* One large body gains nothing from HTTP/2, whose windows slow it. */
    curl_easy_setopt(http->easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    return http_origin(store->url, &exchange->origin, err) &&
           http_tls_trust_store(http, store->authority, err);
}

static struct curl_slist *make_headers(const struct exchange *exchange)
{
    const struct http_call *call = exchange->call;
    const char *token = exchange->http->link.token;
    struct curl_slist *headers = NULL;

    if (call->store) {
        for (const char *const *header = call->store->headers; header && *header; header++)
            headers = curl_slist_append(headers, *header);
    } else if (token[0] && !call->is_anonymous) {
        headers = curl_slist_append(headers, word_printf("Authorization: Bearer %s", token).text);
    }
    if (call->json)
        headers = curl_slist_append(headers, "Content-Type: application/json");
    return headers;
}

static void prepare(struct exchange *exchange)
{
    const struct http_call *call = exchange->call;
    struct http *http = exchange->http;
    CURL *easy = http->easy;

    exchange->deadline_ms = call->limit_ms ? clock_monotonic_ms() + call->limit_ms : INT64_MAX;
    http->detail[0] = '\0';
    http->clock_lead_ms = 0;
    set_route(easy, exchange);
    http_tls_share_sessions(easy);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, http->detail);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, call->method);
    if (call->from_byte || call->part_bytes)
        curl_easy_setopt(easy, CURLOPT_RANGE, range_of(call).text);
    http_body_attach(exchange);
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
        if (http->watch)
            http->watch(http->watch_context);
        curl_multi_poll(http->multi, NULL, 0,
                        (int)(http->watch ? LESSER(left_ms, WATCH_EVERY_MS) : left_ms), NULL);
    }
    const CURLMsg *message = curl_multi_info_read(http->multi, &queued);
    if (message)
        code = message->data.result;
    http->heard_ms = 0;
    curl_multi_remove_handle(http->multi, easy);
    return code;
}

/* A connection that carries no request, to see the certificates. The caller says whom it trusts. */
static CURL *prepare_handshake(const struct exchange *exchange)
{
    CURL *easy = curl_easy_init();

    if (!easy)
        abort();
    set_route(easy, exchange);
    curl_easy_setopt(easy, CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(easy, CURLOPT_CERTINFO, 1L);
    return easy;
}

/* libcurl keeps nothing of certificates that it refuses, so this shakes hands again, unchecked. */
static void fetch_chain(struct exchange *exchange, struct text *chain)
{
    CURL *easy = prepare_handshake(exchange);

    http_tls_trust_anyone(easy);
    if (perform(exchange, easy) == CURLE_OK)
        http_tls_add_chain(easy, INT_MAX, chain);
    curl_easy_cleanup(easy);
}

/* The handshake vouches only for the first of a chain. */
bool http_fetch_certificate(struct http *http, struct text *pem, struct error *err)
{
    struct exchange exchange = {http, &(struct http_call){.path = ""}, http->link.url, .err = err};

    if (!proxy_choose(exchange.origin.host, &exchange.proxy, err))
        return false;
    CURL *easy = prepare_handshake(&exchange);
    http_tls_trust_project(http, easy);
    const CURLcode code = perform(&exchange, easy);
    if (code == CURLE_OK)
        http_tls_add_chain(easy, 1, pem);
    curl_easy_cleanup(easy);
    return pem->size ||
           error_set(err, ERR_NETWORK, "cannot get the certificate of %s: %s", exchange.origin.text,
                     code ? curl_easy_strerror(code) : "libcurl does not pass it on");
}

static bool explain_failure(struct exchange *exchange, CURLcode code, struct error *err)
{
    const struct http *http = exchange->http;
    struct http_failure failure = {&http->link.url, &exchange->proxy, http->easy, code,
                                   .detail =
                                       http->detail[0] ? http->detail : curl_easy_strerror(code)};

    if (exchange->call->store)
        return error_set(err, ERR_NETWORK, "cannot reach %s: %s", exchange->origin.text,
                         failure.detail);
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
    json_t *problem = NULL;

    if (!exchange->call->store &&
        json_parse(exchange->problem.bytes, exchange->problem.size, &problem, err) &&
        json_string_at(problem, "detail")[0])
        error_record(err, code_of_status(status), "%s", json_string_at(problem, "detail"));
    else /* Something in between answered, so its status says nothing about our request. */
        error_record(err, http_is_busy(exchange->http) ? ERR_BUSY : ERR_NETWORK,
                     "%s answered with HTTP status %ld%s", exchange->origin.text, status,
                     exchange->call->store ? "" : ", and not as lull does");
    json_decref(problem);
    return false;
}

static bool call_once(struct http *http, const struct http_call *call, struct error *err)
{
    struct exchange exchange = {http, call, .err = err};

    curl_easy_reset(http->easy);
    http->met_wrong_pin = false;
    if (!choose_peer(&exchange, err) || !proxy_choose(exchange.origin.host, &exchange.proxy, err))
        return false;
    prepare(&exchange);
    struct curl_slist *headers = make_headers(&exchange);
    curl_easy_setopt(http->easy, CURLOPT_HTTPHEADER, headers);
    const CURLcode code = perform(&exchange, http->easy);
    const long status = http_status(http);
    http->met_wrong_pin = code == CURLE_SSL_PINNEDPUBKEYNOTMATCH;
    const bool ok = exchange.failed_here ? false
                    : status >= 300      ? explain_problem(&exchange, status, err)
                                    : code == CURLE_OK || explain_failure(&exchange, code, err);
    if (call->refusal) {
        text_clear(call->refusal);
        text_add(call->refusal, text_string(&exchange.problem), exchange.problem.size);
    }
    curl_slist_free_all(headers);
    text_free(&exchange.body);
    text_free(&exchange.problem);
    return ok;
}

/* The handshake came before any of the request, so sending it again is safe. */
static bool call_following_pins(struct http *http, const struct http_call *call, struct error *err)
{
    if (call_once(http, call, err))
        return true;
    if (!http->met_wrong_pin || !http->look_for_pins || call->is_anonymous)
        return false;
    http->look_for_pins(http, http->look_context);
    return call_once(http, call, err);
}

bool http_stream(struct http *http, const struct http_call *call, struct error *err)
{
    struct backoff backoff = {0};
    int64_t waited_ms = 0;

    while (!call_following_pins(http, call, err)) {
        if (call->store || !http->busy_patience_ms || !http_is_busy(http))
            return false;
        backoff = backoff_after_failure(backoff, 0, BUSY_LONGEST_MS, 0);
        const int64_t wait_ms = GREATER(backoff.until_ms, http_retry_after_ms(http));
        if (waited_ms + wait_ms > http->busy_patience_ms) {
            error_append(err, "; try again in %s", word_duration(wait_ms).text);
            return false;
        }
        if (waited_ms == 0)
            log_line("%s. Trying again in %s.", err->message, word_duration(wait_ms).text);
        waited_ms += wait_ms;
        for (const int64_t until_ms = clock_monotonic_ms() + wait_ms;
             !http->interrupted && clock_monotonic_ms() < until_ms;)
            http_rest_until(http, until_ms);
    }
    return true;
}
