#include "server/http/tls.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/clock.h"
#include "common/link.h"
#include "common/log.h"
#include "server/http/certificate.h"
#include "server/metrics.h"

/* GnuTLS derives changing keys from ours, but only forgetting ours protects past sessions. */
#define TICKET_KEY_LIFE_MS INT64_C(6 * 3600 * 1000)
#define TICKET_KEY_BYTES 64

struct credentials {
    gnutls_certificate_credentials_t handle;
    atomic_int users;
};

/* Changes when a file does, or a link to it. */
struct mark {
    int64_t inode, size_bytes, changed_seconds, changed_ns;
};

struct tls {
    struct tls_files files;
    struct mark marks[2];
    int64_t ticket_key_ms;

    pthread_mutex_t lock;
    struct credentials *credentials;
    unsigned char ticket_key[TICKET_KEY_BYTES];
};

struct credentials *tls_prepare_session(struct tls *tls, gnutls_session_t session)
{
    pthread_mutex_lock(&tls->lock);
    struct credentials *credentials = tls->credentials;
    credentials->users++;
    gnutls_session_ticket_enable_server(session,
                                        &(gnutls_datum_t){tls->ticket_key, TICKET_KEY_BYTES});
    pthread_mutex_unlock(&tls->lock);
    gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, credentials->handle);
    return credentials;
}

void tls_release(struct credentials *credentials)
{
    if (!credentials || --credentials->users > 0)
        return;
    gnutls_certificate_free_credentials(credentials->handle);
    free(credentials);
}

/* Tickets go with the certificate, or a client could resume past a key that was withdrawn. */
static void install(struct tls *tls, struct credentials *credentials)
{
    pthread_mutex_lock(&tls->lock);
    tls->credentials = credentials;
    randombytes_buf(tls->ticket_key, TICKET_KEY_BYTES);
    pthread_mutex_unlock(&tls->lock);
    tls->ticket_key_ms = clock_monotonic_ms();
}

static void check_against_link(const struct tls *tls, const struct certificate *certificate)
{
    struct error problem;
    struct link link;
    struct hash pin = {0};
    bool is_self_signed = false;

    if (!link_read(tls->files.link.text, &link, &problem))
        return;
    const bool is_fit =
        certificate_pin(certificate, link.url.host, &is_self_signed, &pin, &problem);
    if (link.has_pin && !hash_equal(&link.pin, &pin))
        log_line("Warning: the key in %s does not match the pin in %s, so everyone who joined with "
                 "that link will refuse this server. Put the old key back, or name the new one "
                 "with \"lull trust rotate-pin\".",
                 tls->files.key.text, tls->files.link.text);
    else if (!link.has_pin && (is_self_signed || !is_fit))
        log_line("Warning: %s: %s.", tls->files.chain.text,
                 is_fit ? "it is self-signed and the links pin no key, so agents would refuse it"
                        : problem.message);
}

static bool load(struct tls *tls, struct error *err)
{
    struct credentials *old = tls->credentials, fresh = {.users = 1};
    struct certificate certificate = {0};
    const bool ok = certificate_load(tls->files.chain.text, tls->files.key.text, &certificate,
                                     &fresh.handle, err);

    if (ok) {
        check_against_link(tls, &certificate);
        metrics_set(METRIC_CERTIFICATE_EXPIRY, certificate_expiry_ms(&certificate) / 1000);
        install(tls, memory_copy(&fresh, sizeof fresh));
        tls_release(old);
    }
    certificate_free(&certificate);
    return ok;
}

static struct mark mark_of(const char *path)
{
    struct stat status = {0};

    stat(path, &status);
    return (struct mark){(int64_t)status.st_ino, status.st_size, status.st_ctim.tv_sec,
                         status.st_ctim.tv_nsec};
}

static bool notice_change(struct tls *tls)
{
    const struct mark marks[] = {mark_of(tls->files.chain.text), mark_of(tls->files.key.text)};
    const bool has_changed = memcmp(marks, tls->marks, sizeof marks) != 0;

    memcpy(tls->marks, marks, sizeof marks);
    return has_changed;
}

bool tls_refresh(struct tls *tls, bool must_reload)
{
    struct error err;

    if (clock_monotonic_ms() - tls->ticket_key_ms >= TICKET_KEY_LIFE_MS)
        install(tls, tls->credentials);
    if (!notice_change(tls) && !must_reload)
        return false;
    const bool ok = load(tls, &err);
    metrics_add(ok ? METRIC_CERTIFICATES_LOADED : METRIC_CERTIFICATES_REFUSED, 1);
    if (ok)
        log_line("Reloaded the certificate %s.", tls->files.chain.text);
    else
        log_line("Keeping the certificate in use: %s", err.message);
    return ok;
}

bool tls_open(const struct tls_files *files, struct tls **opened, struct error *err)
{
    struct tls *tls = *opened = memory_new(1, sizeof *tls);

    tls->files = *files;
    pthread_mutex_init(&tls->lock, NULL);
    notice_change(tls);
    return load(tls, err);
}

void tls_close(struct tls *tls)
{
    if (tls)
        tls_release(tls->credentials);
    free(tls);
}
