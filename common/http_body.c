/* The bytes of an exchange, both ways, within the limits on their rate. */
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/http_parts.h"

#define HEADERS_MAX_BYTES (256 * KIB)
#define PROBLEM_MAX_BYTES (16 * KIB)
/* How soon a call that waits for its turn notices a new limit. */
#define LIMIT_CHECK_MS 100
#define MILLISECOND_NS 1000000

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
            http_rest_until(exchange->http, LESSER(due_ms, now_ms + LIMIT_CHECK_MS));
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

void http_body_attach(struct exchange *exchange)
{
    const struct http_call *call = exchange->call;
    CURL *easy = exchange->http->easy;

    curl_easy_setopt(easy, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(easy, CURLOPT_HEADERDATA, exchange);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_received);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, exchange);
    if (call->json)
        json_add_text(&exchange->body, call->json);
    if (call->text)
        text_add_string(&exchange->body, call->text);
    if (call->json || call->text || call->upload)
        set_body(easy, exchange);
}
