#include "common/http.h"

#include <curl/curl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>

#include "common/authorities.h"
#include "common/backoff.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/http_failure.h"
#include "common/log.h"
#include "common/protocol.h"

#define CONNECT_TIMEOUT_MS 20000L
#define STALL_MS 60000
#define REPLY_MAX_BYTES (16 * MIB)
/* Parsed, a value may take a hundred times its text. The fullest sync reply has under 100,000. */
#define REPLY_MAX_VALUES 250000
#define HEADERS_MAX_BYTES (256 * KIB)
#define PROBLEM_MAX_BYTES (16 * KIB)
#define RETRY_AFTER_MAX_SECONDS 3600
#define BUSY_LONGEST_MS 5000
/* How soon a call that waits for its turn notices a new limit. */
#define LIMIT_CHECK_MS 100
#define WATCH_EVERY_MS 250
#define MILLISECOND_NS 1000000

struct http {
    struct link link;
    CURLM *multi; /* only so that a call can be woken from another thread */
    CURL *easy;
    struct throttle *download, *upload;
    atomic_bool interrupted;
    _Atomic int64_t heard_ms; /* 0 between calls */
    int64_t moved_bytes, busy_patience_ms, shunned_until_ms, clock_lead_ms;
    struct text authority; /* the latest store's, */
    int authority_fd;      /* and a file in memory that holds it, or -1 */
    void (*look_for_pins)(struct http *http, void *context);
    void *look_context;
    void (*watch)(void *context);
    void *watch_context;
    bool met_wrong_pin;
    pthread_mutex_t lock; /* only for `pins` and `woken` */
    struct pins pins;
    pthread_cond_t woken;
    char detail[CURL_ERROR_SIZE];
};

struct exchange {
    struct http *http;
    const struct http_call *call;
    struct url origin;
    struct proxy proxy;
    struct text body, problem;
    int64_t sent_bytes, header_bytes, deadline_ms;
    bool failed_here; /* and `err` says why */
    struct error *err;
};

/* All of a program's connections share their TLS sessions, so only the first pays for a whole
 * handshake. libcurl keeps sessions apart by host and by what they were checked against. */
static CURLSH *sessions;
static pthread_mutex_t session_locks[CURL_LOCK_DATA_LAST];

static void lock_sessions(CURL *easy, curl_lock_data data, curl_lock_access access, void *unused)
{
    (void)easy, (void)access, (void)unused;
    pthread_mutex_lock(&session_locks[data]);
}

static void unlock_sessions(CURL *easy, curl_lock_data data, void *unused)
{
    (void)easy, (void)unused;
    pthread_mutex_unlock(&session_locks[data]);
}

static void start_curl(void)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
    for (size_t i = 0; i < COUNT_OF(session_locks); i++)
        pthread_mutex_init(&session_locks[i], NULL);
    sessions = curl_share_init();
    curl_share_setopt(sessions, CURLSHOPT_LOCKFUNC, lock_sessions);
    curl_share_setopt(sessions, CURLSHOPT_UNLOCKFUNC, unlock_sessions);
    curl_share_setopt(sessions, CURLSHOPT_SHARE, CURL_LOCK_DATA_SSL_SESSION);
}

static void ignore_authorities(CURL *easy)
{
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYPEER, 0L);
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYHOST, 0L);
    curl_easy_setopt(easy, CURLOPT_CAINFO, NULL);
    curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
}

/* Neither such a connection nor its session serves another call. */
static void trust_anyone(CURL *easy)
{
    ignore_authorities(easy);
    curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, 1L);
    curl_easy_setopt(easy, CURLOPT_SSL_SESSIONID_CACHE, 0L);
}

static struct pins pins_of(struct http *http)
{
    pthread_mutex_lock(&http->lock);
    const struct pins pins = http->pins;
    pthread_mutex_unlock(&http->lock);
    return pins;
}

static void set_trust(CURL *easy, struct pins pins)
{
    struct text pin = {0};

    if (!pins.count) {
        if (authorities_file())
            curl_easy_setopt(easy, CURLOPT_CAINFO, authorities_file());
        return;
    }
    for (int i = 0; i < pins.count; i++) {
        text_add_string(&pin, i ? ";sha256//" : "sha256//");
        base64_add(&pin, &pins.hashes[i], sizeof(struct hash), BASE64_STANDARD);
    }
    /* The pin replaces the authorities, and only if libcurl really took it. */
    if (curl_easy_setopt(easy, CURLOPT_PINNEDPUBLICKEY, pin.bytes) == CURLE_OK)
        ignore_authorities(easy);
    text_free(&pin);
}

/* With GnuTLS, libcurl takes authorities only from a file. */
static bool trust_store(struct http *http, const char *authority, struct error *err)
{
    if (!authority || !authority[0]) {
        set_trust(http->easy, (struct pins){0});
        return true;
    }
    if (!text_equal(text_string(&http->authority), authority)) {
        text_clear(&http->authority);
        file_close(&http->authority_fd);
        http->authority_fd = memfd_create("lull-authority", MFD_CLOEXEC);
        if (http->authority_fd < 0 ||
            !file_write_all(http->authority_fd, authority, strlen(authority)))
            return error_errno(err, "cannot keep the store's certificate authority");
        text_add_string(&http->authority, authority);
    }
    curl_easy_setopt(http->easy, CURLOPT_CAINFO,
                     word_printf("/proc/self/fd/%d", http->authority_fd).text);
    curl_easy_setopt(http->easy, CURLOPT_CAPATH, NULL);
    return true;
}

bool http_origin(const char *url, struct url *origin, struct error *err)
{
    const bool is_plain = text_starts_with(url, "http://");

    if (!is_plain && !text_starts_with(url, "https://"))
        return error_set(err, ERR_INVALID, "\"%.60s\" does not begin with https:// or http://",
                         url);
    const char *host = strstr(url, "//") + 2;
    const int size = (int)strcspn(host, "/");
    if (!url_parse(path_printf("https://%.*s", size, host).text, origin, err))
        return false;
    if (is_plain)
        snprintf(origin->text, sizeof origin->text, "http://%.*s", size, host);
    return true;
}

struct http *http_open(const struct link *link)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct http *http = memory_new(1, sizeof *http);

    pthread_once(&once, start_curl);
    http->link = *link;
    http->pins = (struct pins){{link->pin}, link->has_pin};
    http->authority_fd = -1;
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
    text_free(&http->authority);
    file_close(&http->authority_fd);
    pthread_cond_destroy(&http->woken);
    pthread_mutex_destroy(&http->lock);
    free(http->look_context);
    free(http);
}

void http_set_pins(struct http *http, struct pins pins)
{
    pthread_mutex_lock(&http->lock);
    http->pins = pins;
    pthread_mutex_unlock(&http->lock);
}

void http_on_wrong_pin(struct http *http, void (*look)(struct http *http, void *context),
                       void *context)
{
    http->look_for_pins = look;
    http->look_context = context;
}

void http_watch(struct http *http, void (*watch)(void *context), void *context)
{
    http->watch = watch;
    http->watch_context = context;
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

void http_wait_while_busy(struct http *http, int64_t most_ms)
{
    http->busy_patience_ms = most_ms;
}

void http_shun_store(struct http *http, int64_t duration_ms)
{
    http->shunned_until_ms = clock_monotonic_ms() + duration_ms;
}

bool http_shuns_store(const struct http *http)
{
    return clock_monotonic_ms() < http->shunned_until_ms;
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

bool http_met_wrong_pin(const struct http *http)
{
    return http->met_wrong_pin;
}

bool http_is_busy(const struct http *http)
{
    return http_status(http) == 429 || http_status(http) == 503;
}

int64_t http_clock_lead_ms(const struct http *http)
{
    return http->clock_lead_ms;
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
        exchange->http->moved_bytes += (int64_t)part;
        exchange->failed_here = !call->sink(call->context, bytes + taken, part, exchange->err);
        if (exchange->failed_here)
            return 0;
    }
    return size;
}

static size_t on_header(char *line, size_t one, size_t size, void *context)
{
    const size_t name_size = strlen("date:");
    struct exchange *exchange = context;
    struct http *http = exchange->http;

    (void)one;
    /* Before version 8.3, libcurl keeps every header, however many come. */
    if ((exchange->header_bytes += (int64_t)size) > HEADERS_MAX_BYTES) {
        error_record(exchange->err, ERR_NETWORK, "%s sent more than %s of headers",
                     exchange->origin.text, word_bytes(HEADERS_MAX_BYTES).text);
        exchange->failed_here = true;
        return 0;
    }
    if (size > name_size && strncasecmp(line, "date:", name_size) == 0) {
        const time_t date =
            curl_getdate(word_printf("%.*s", (int)(size - name_size), line + name_size).text, NULL);

        http->clock_lead_ms = date < 0 ? 0 : 1000 * (date - clock_wall_ms() / 1000);
    }
    return size;
}

static int64_t body_bytes(const struct exchange *exchange)
{
    const struct http_upload *upload = exchange->call->upload;

    return upload ? upload->size_bytes : (int64_t)exchange->body.size;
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
        memcpy(bytes, exchange->body.bytes + exchange->sent_bytes, (size_t)size);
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

static void set_body(CURL *easy, struct exchange *exchange)
{
    const bool is_file = !exchange->call->json;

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

static bool choose_peer(struct exchange *exchange, struct error *err)
{
    const struct http_store *store = exchange->call->store;
    struct http *http = exchange->http;

    if (!store) {
        exchange->origin = http->link.url;
        if (exchange->call->is_anonymous && exchange->call->takes_any_key)
            trust_anyone(http->easy);
        else
            set_trust(http->easy, pins_of(http));
        return true;
    }
    if (!store->may_be_plain && !text_starts_with(store->url, "https://"))
        return error_set(err, ERR_INVALID, "the store's URL does not begin with https://");
    /* One large body gains nothing from HTTP/2, whose windows slow it. */
    curl_easy_setopt(http->easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    return http_origin(store->url, &exchange->origin, err) &&
           trust_store(http, store->authority, err);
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
    curl_easy_setopt(easy, CURLOPT_SHARE, sessions);
    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, exchange);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, http->detail);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_received);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, exchange);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, call->method);
    if (call->from_byte || call->part_bytes)
        curl_easy_setopt(easy, CURLOPT_RANGE, range_of(call).text);
    if (call->json)
        json_add_text(&exchange->body, call->json);
    if (call->text)
        text_add_string(&exchange->body, call->text);
    if (call->json || call->text || call->upload)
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
    trust_anyone(easy);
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
            rest_until(http, until_ms);
    }
    return true;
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

/* It counts what is inside strings too, which errs on the safe side. */
static bool check_value_count(const struct text *body, struct error *err)
{
    size_t count = 0;

    for (size_t i = 0; i < body->size; i++)
        count += body->bytes[i] == ',' || body->bytes[i] == '[' || body->bytes[i] == '{';
    return count <= REPLY_MAX_VALUES ||
           error_set(err, ERR_TOO_LARGE, "the server's reply has more than the limit of %d values",
                     REPLY_MAX_VALUES);
}

bool http_fetch_json(struct http *http, struct http_call call, json_t **reply, struct error *err)
{
    const int64_t limit_bytes = call.json_limit_bytes ? call.json_limit_bytes : REPLY_MAX_BYTES;
    struct text body = {0};

    *reply = NULL;
    const bool ok = http_fetch(http, call, limit_bytes, &body, err) &&
                    check_value_count(&body, err) &&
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
