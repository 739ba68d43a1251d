#include "common/http.h"

#include <curl/curl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/protocol.h"

#define CONNECT_TIMEOUT_MS 20000L
#define STALL_MS 60000
#define REPLY_MAX_BYTES (16 * MIB)
#define PROBLEM_MAX_BYTES (16 * KIB)
#define RETRY_AFTER_MAX_SECONDS 3600

struct http {
    struct link link;
    CURLM *multi; /* only so that a call can be woken from another thread */
    CURL *easy;
    atomic_bool interrupted;
    char detail[CURL_ERROR_SIZE];
};

struct exchange {
    struct http *http;
    const struct http_call *call;
    struct text problem;
    int64_t sent_bytes, heard_ms;
    bool failed_here; /* and `err` says why */
    struct error *err;
};

static void start_curl(void)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
}

/* A copy of libcurl that was built on one distribution looks in that one's place only. */
static const char *find_certificates(void)
{
    static const char *const places[] = {"/etc/ssl/certs/ca-certificates.crt",
                                         "/etc/pki/tls/certs/ca-bundle.crt",
                                         "/etc/ssl/ca-bundle.pem"};
    const char *chosen = getenv("SSL_CERT_FILE");

    for (size_t i = 0; !chosen && i < COUNT_OF(places); i++)
        if (file_exists(places[i]))
            chosen = places[i];
    return chosen;
}

static void set_trust(CURL *easy, const struct link *link)
{
    struct text pin = {0};

    if (!link->has_pin) {
        if (find_certificates())
            curl_easy_setopt(easy, CURLOPT_CAINFO, find_certificates());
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
    free(http);
}

void http_interrupt(struct http *http)
{
    http->interrupted = true;
    curl_multi_wakeup(http->multi);
}

void http_resume(struct http *http)
{
    http->interrupted = false;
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

static size_t on_received(char *bytes, size_t one, size_t size, void *context)
{
    struct exchange *exchange = context;
    const struct http_call *call = exchange->call;

    (void)one;
    exchange->heard_ms = clock_monotonic_ms();
    if (http_status(exchange->http) / 100 != 2) {
        text_add(&exchange->problem, bytes, size);
        return exchange->problem.size <= PROBLEM_MAX_BYTES ? size : 0;
    }
    exchange->failed_here = !call->sink(call->context, bytes, size, exchange->err);
    return exchange->failed_here ? 0 : size;
}

static size_t on_sending(char *bytes, size_t one, size_t room, void *context)
{
    struct exchange *exchange = context;
    const struct http_upload *upload = exchange->call->upload;
    const int64_t size = LESSER((int64_t)room, upload->size_bytes - exchange->sent_bytes);

    (void)one;
    if (!file_read_at(upload->fd, bytes, (size_t)size, upload->offset + exchange->sent_bytes)) {
        exchange->failed_here = !error_errno(exchange->err, "cannot read the file to send");
        return CURL_READFUNC_ABORT;
    }
    exchange->sent_bytes += size;
    return (size_t)size;
}

static void prepare(struct exchange *exchange)
{
    const struct http_call *call = exchange->call;
    struct http *http = exchange->http;
    const char *host = http->link.url.host;
    CURL *easy = http->easy;

    curl_easy_reset(easy);
    http->detail[0] = '\0';
    set_trust(easy, &http->link);
    curl_easy_setopt(easy, CURLOPT_URL,
                     path_printf("%s" API_PREFIX "%s", http->link.url.text, call->path).text);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "lull/" LULL_VERSION);
    curl_easy_setopt(easy, CURLOPT_ERRORBUFFER, http->detail);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_TIMEOUT_MS);
    curl_easy_setopt(easy, CURLOPT_TIMEOUT_MS, (long)call->limit_ms);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_received);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, exchange);
    curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, call->method);
    /* To a proxy, loopback would mean the proxy itself. */
    if (text_equal(host, "localhost") || text_equal(host, "127.0.0.1") || text_equal(host, "::1"))
        curl_easy_setopt(easy, CURLOPT_PROXY, "");
    if (call->from_byte)
        curl_easy_setopt(easy, CURLOPT_RANGE, word_printf("%" PRId64 "-", call->from_byte).text);
    if (call->upload) {
        curl_easy_setopt(easy, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(easy, CURLOPT_INFILESIZE_LARGE, (curl_off_t)call->upload->size_bytes);
        curl_easy_setopt(easy, CURLOPT_READFUNCTION, on_sending);
        curl_easy_setopt(easy, CURLOPT_READDATA, exchange);
    }
}

static CURLcode perform(struct exchange *exchange)
{
    struct http *http = exchange->http;
    const int64_t patience_ms = STALL_MS + exchange->call->patience_ms;
    CURLcode code = CURLE_ABORTED_BY_CALLBACK;
    curl_off_t sent_bytes = 0;
    int running = 1, queued;

    exchange->heard_ms = clock_monotonic_ms();
    curl_multi_add_handle(http->multi, http->easy);
    while (!http->interrupted && curl_multi_perform(http->multi, &running) == CURLM_OK && running) {
        const curl_off_t sent_before = sent_bytes;

        /* Sending a long body on a slow line is not silence. */
        curl_easy_getinfo(http->easy, CURLINFO_SIZE_UPLOAD_T, &sent_bytes);
        if (sent_bytes != sent_before)
            exchange->heard_ms = clock_monotonic_ms();
        const int64_t left_ms = exchange->heard_ms + patience_ms - clock_monotonic_ms();
        if (left_ms <= 0) {
            code = CURLE_OPERATION_TIMEDOUT;
            break;
        }
        curl_multi_poll(http->multi, NULL, 0, (int)left_ms, NULL);
    }
    const CURLMsg *message = curl_multi_info_read(http->multi, &queued);
    if (message)
        code = message->data.result;
    curl_multi_remove_handle(http->multi, http->easy);
    return code;
}

static bool explain_failure(const struct http *http, CURLcode code, struct error *err)
{
    const char *url = http->link.url.text;
    const char *detail = http->detail[0] ? http->detail : curl_easy_strerror(code);
    long tunnel_status = 0;

    curl_easy_getinfo(http->easy, CURLINFO_HTTP_CONNECTCODE, &tunnel_status);
    if (code == CURLE_SSL_PINNEDPUBKEYNOTMATCH)
        return error_set(err, ERR_UNTRUSTED,
                         "the TLS key of %s does not match the pin in the link: the link is out of "
                         "date, or something else is answering there",
                         url);
    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE)
        return error_set(err, ERR_UNTRUSTED,
                         "the certificate of %s is not trusted (%s). If it should be, check this "
                         "machine's certificate authorities, and its clock, which says %s",
                         url, detail, clock_format(clock_wall_ms()).text);
    if (code == CURLE_COULDNT_RESOLVE_PROXY || tunnel_status >= 300)
        return error_set(err, ERR_NETWORK, "the proxy did not connect us to %s: %s", url, detail);
    return error_set(err, ERR_NETWORK, "cannot reach %s: %s", url, detail);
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
    struct text body = {0};

    prepare(&exchange);
    if (http->link.token[0])
        headers = curl_slist_append(headers,
                                    word_printf("Authorization: Bearer %s", http->link.token).text);
    if (call->json) {
        json_add_text(&body, call->json);
        headers = curl_slist_append(headers, "Content-Type: application/json");
        curl_easy_setopt(http->easy, CURLOPT_POSTFIELDS, body.bytes);
    }
    curl_easy_setopt(http->easy, CURLOPT_HTTPHEADER, headers);
    const CURLcode code = perform(&exchange);
    const long status = http_status(http);
    const bool ok = exchange.failed_here ? false
                    : status >= 300      ? explain_problem(&exchange, status, err)
                                         : code == CURLE_OK || explain_failure(http, code, err);
    curl_slist_free_all(headers);
    text_free(&body);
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
