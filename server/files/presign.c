#include "server/files/presign.h"

#include <gnutls/crypto.h>
#include <gnutls/gnutls.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "common/hash.h"
#include "common/http.h"

#define ALGORITHM "AWS4-HMAC-SHA256"

static struct hash hmac(const void *key, size_t key_size, const char *text)
{
    struct hash mac;

    if (gnutls_hmac_fast(GNUTLS_MAC_SHA256, key, key_size, text, strlen(text), mac.bytes) < 0)
        abort();
    return mac;
}

/* As a client will send it, which is without the scheme's own port. */
static void add_host(struct text *lines, const char *origin)
{
    const char *host = strstr(origin, "//") + 2, *port = strrchr(host, ':');
    const bool is_usual =
        port && text_equal(port, text_starts_with(origin, "https") ? ":443" : ":80");

    text_printf(lines, "host:%.*s\n", (int)(is_usual ? (size_t)(port - host) : strlen(host)), host);
}

static void list_headers(const struct signable *request, struct text *lines, struct text *names)
{
    if (request->body_bytes) {
        text_printf(lines, "content-length:%" PRId64 "\n", request->body_bytes);
        text_add_string(names, "content-length;");
    }
    add_host(lines, request->origin);
    text_add_string(names, "host");
    for (const char *const *header = request->headers; header && *header; header++) {
        const int name_size = (int)strcspn(*header, ":");

        text_printf(lines, "%.*s:%s\n", name_size, *header, *header + name_size + strlen(": "));
        text_printf(names, ";%.*s", name_size, *header);
    }
}

static void add_query(struct text *query, const struct signer *signer,
                      const struct signable *request, const char *stamp, const char *names)
{
    text_add_string(query, "X-Amz-Algorithm=" ALGORITHM "&X-Amz-Credential=");
    http_add_escaped(query, signer->access_key);
    text_printf(query, "%%2F%.8s%%2F%s%%2Fs3%%2Faws4_request&X-Amz-Date=%s&X-Amz-Expires=%" PRId64,
                stamp, signer->region, stamp, request->lifetime_seconds);
    if (signer->session_token[0]) {
        text_add_string(query, "&X-Amz-Security-Token=");
        http_add_escaped(query, signer->session_token);
    }
    text_add_string(query, "&X-Amz-SignedHeaders=");
    http_add_escaped(query, names);
    if (request->query)
        text_printf(query, "&%s", request->query);
}

static struct hash sign(const struct signer *signer, const char *stamp,
                        const struct text *canonical)
{
    const struct hash digest = hash_bytes(canonical->bytes, canonical->size);
    struct text secret = {0}, summary = {0};

    text_printf(&secret, "AWS4%s", signer->secret_key);
    text_printf(&summary, ALGORITHM "\n%s\n%.8s/%s/s3/aws4_request\n%s", stamp, stamp,
                signer->region, hash_format(&digest).text);
    const char *const steps[] = {signer->region, "s3", "aws4_request", summary.bytes};
    struct hash mac = hmac(secret.bytes, secret.size, word_printf("%.8s", stamp).text);
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        mac = hmac(mac.bytes, sizeof mac.bytes, steps[i]);
    text_free(&secret);
    text_free(&summary);
    return mac;
}

void presign(const struct signer *signer, const struct signable *request, int64_t wall_ms,
             struct text *url)
{
    struct text lines = {0}, names = {0}, query = {0}, canonical = {0};
    char stamp[sizeof "20260131T120000Z"];
    struct tm parts;

    strftime(stamp, sizeof stamp, "%Y%m%dT%H%M%SZ", gmtime_r(&(time_t){wall_ms / 1000}, &parts));
    list_headers(request, &lines, &names);
    add_query(&query, signer, request, stamp, names.bytes);
    text_printf(&canonical, "%s\n%s\n%s\n%s\n%s\nUNSIGNED-PAYLOAD", request->method, request->path,
                query.bytes, lines.bytes, names.bytes);
    const struct hash signature = sign(signer, stamp, &canonical);
    text_printf(url, "%s%s?%s&X-Amz-Signature=%s", request->origin, request->path, query.bytes,
                hash_format(&signature).text);
    text_free(&lines);
    text_free(&names);
    text_free(&query);
    text_free(&canonical);
}
