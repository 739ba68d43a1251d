/* Whom a connection believes: the link's pins, this machine's authorities, or a store's own. */
#include <string.h>
#include <sys/mman.h>

#include "common/authorities.h"
#include "common/file.h"
#include "common/http_parts.h"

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

void http_tls_start(void)
{
    for (size_t i = 0; i < COUNT_OF(session_locks); i++)
        pthread_mutex_init(&session_locks[i], NULL);
    sessions = curl_share_init();
    curl_share_setopt(sessions, CURLSHOPT_LOCKFUNC, lock_sessions);
    curl_share_setopt(sessions, CURLSHOPT_UNLOCKFUNC, unlock_sessions);
    curl_share_setopt(sessions, CURLSHOPT_SHARE, CURL_LOCK_DATA_SSL_SESSION);
}

void http_tls_share_sessions(CURL *easy)
{
    curl_easy_setopt(easy, CURLOPT_SHARE, sessions);
}

static void ignore_authorities(CURL *easy)
{
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYPEER, 0L);
    curl_easy_setopt(easy, CURLOPT_SSL_VERIFYHOST, 0L);
    curl_easy_setopt(easy, CURLOPT_CAINFO, NULL);
    curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
}

void http_tls_trust_anyone(CURL *easy)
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

void http_tls_trust_project(struct http *http, CURL *easy)
{
    set_trust(easy, pins_of(http));
}

/* With GnuTLS, libcurl takes authorities only from a file. */
bool http_tls_trust_store(struct http *http, const char *authority, struct error *err)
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

void http_tls_add_chain(CURL *easy, int most, struct text *chain)
{
    struct curl_certinfo *shown = NULL;

    curl_easy_getinfo(easy, CURLINFO_CERTINFO, &shown);
    for (int i = 0; shown && i < LESSER(shown->num_of_certs, most); i++)
        for (const struct curl_slist *field = shown->certinfo[i]; field; field = field->next)
            if (text_starts_with(field->data, "Cert:"))
                text_add_string(chain, field->data + strlen("Cert:"));
}
