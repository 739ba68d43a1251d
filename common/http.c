/* A connection's life, its settings, and what it knows of its latest reply. */
#include "common/http.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/http_parts.h"

#define RETRY_AFTER_MAX_SECONDS 3600

static void start_curl(void)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
    http_tls_start();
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

void http_add_escaped(struct text *query, const char *value)
{
    char *escaped = curl_easy_escape(NULL, value, 0);

    if (!escaped)
        abort();
    text_add_string(query, escaped);
    curl_free(escaped);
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

bool http_is_interrupted(const struct http *http)
{
    return http->interrupted;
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

void http_rest_until(struct http *http, int64_t until_ms)
{
    pthread_mutex_lock(&http->lock);
    if (!http->interrupted)
        clock_wait_until(&http->woken, &http->lock, until_ms);
    pthread_mutex_unlock(&http->lock);
}
