#include "common/authorities.h"

#include <gnutls/x509.h>
#include <stdlib.h>

#include "common/clock.h"
#include "common/file.h"

#define CHAIN_MAX_CERTIFICATES 16
#define IGNORING_DATES                                                                             \
    (GNUTLS_VERIFY_DISABLE_TIME_CHECKS | GNUTLS_VERIFY_DISABLE_TRUSTED_TIME_CHECKS)

struct inquiry {
    const struct url *url;
    gnutls_x509_crt_t chain[CHAIN_MAX_CERTIFICATES];
    unsigned count;
    gnutls_x509_trust_list_t trusted;
    int64_t now_ms;
};

/* A copy of libcurl that was built on one distribution looks in that one's place only. */
const char *authorities_file(void)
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

static int64_t begins_ms(gnutls_x509_crt_t certificate)
{
    return 1000 * (int64_t)gnutls_x509_crt_get_activation_time(certificate);
}

static int64_t ends_ms(gnutls_x509_crt_t certificate)
{
    return 1000 * (int64_t)gnutls_x509_crt_get_expiration_time(certificate);
}

/* A stranger wrote it. */
static struct word printable(const char *name)
{
    struct word word;

    text_copy_printable(word.text, sizeof word.text, name);
    return word;
}

static struct word issuer_of(gnutls_x509_crt_t certificate)
{
    char name[256] = "";
    size_t size = sizeof name - 1;
    const int result = gnutls_x509_crt_get_issuer_dn_by_oid(
        certificate, GNUTLS_OID_X520_COMMON_NAME, 0, 0, name, &size);

    return printable(result >= 0 ? name : "unnamed");
}

static struct word host_of(gnutls_x509_crt_t certificate)
{
    char name[256] = "";
    size_t size = sizeof name - 1;
    const int kind = gnutls_x509_crt_get_subject_alt_name(certificate, 0, name, &size, NULL);

    return printable(kind == GNUTLS_SAN_DNSNAME ? name : "another name");
}

static unsigned verify(struct inquiry *inquiry, unsigned flags)
{
    unsigned status = 0;

    if (gnutls_x509_trust_list_verify_crt(inquiry->trusted, inquiry->chain, inquiry->count, flags,
                                          &status, NULL) < 0)
        return GNUTLS_CERT_INVALID;
    return status;
}

static bool check_authority(struct inquiry *inquiry, struct error *err)
{
    return !(verify(inquiry, IGNORING_DATES) & GNUTLS_CERT_SIGNER_NOT_FOUND) ||
           error_set(err, ERR_UNTRUSTED,
                     "the certificate of %s is not trusted: this machine does not know its "
                     "authority, \"%s\". Update the ca-certificates package, or name that "
                     "authority's certificate in SSL_CERT_FILE; or this network may be "
                     "intercepting connections",
                     inquiry->url->text, issuer_of(inquiry->chain[inquiry->count - 1]).text);
}

static bool check_name(const struct inquiry *inquiry, struct error *err)
{
    return gnutls_x509_crt_check_hostname(inquiry->chain[0], inquiry->url->host) ||
           error_set(err, ERR_UNTRUSTED,
                     "the certificate of %s is for %s. Check the link's address, and whether this "
                     "network wants you to sign in; otherwise tell the project",
                     inquiry->url->text, host_of(inquiry->chain[0]).text);
}

static bool check_dates(const struct inquiry *inquiry, struct error *err)
{
    const int64_t from_ms = begins_ms(inquiry->chain[0]), to_ms = ends_ms(inquiry->chain[0]);
    const bool is_early = inquiry->now_ms < from_ms;

    return (!is_early && inquiry->now_ms <= to_ms) ||
           error_set(err, ERR_UNTRUSTED,
                     "the certificate of %s %s: it is for %s to %s, and this machine's clock says "
                     "%s. If the clock is wrong, set it; otherwise tell the project",
                     inquiry->url->text, is_early ? "is not valid yet" : "has expired",
                     clock_format(from_ms).text, clock_format(to_ms).text,
                     clock_format(inquiry->now_ms).text);
}

static bool check_authority_dates(struct inquiry *inquiry, struct error *err)
{
    const unsigned status = verify(inquiry, 0);

    return !(status & (GNUTLS_CERT_EXPIRED | GNUTLS_CERT_NOT_ACTIVATED)) ||
           error_set(err, ERR_UNTRUSTED,
                     "the certificate of %s is in date, but that of an authority behind it %s. "
                     "Update the ca-certificates package, and check the clock, which says %s; "
                     "otherwise tell the project",
                     inquiry->url->text,
                     status & GNUTLS_CERT_EXPIRED ? "has expired" : "is not valid yet",
                     clock_format(inquiry->now_ms).text);
}

static bool load_authorities(gnutls_x509_trust_list_t trusted, struct error *err)
{
    const char *file = authorities_file();
    const int count =
        file ? gnutls_x509_trust_list_add_trust_file(trusted, file, NULL, GNUTLS_X509_FMT_PEM, 0, 0)
             : gnutls_x509_trust_list_add_system_trust(trusted, 0, 0);

    return count > 0 ||
           error_set(err, ERR_UNTRUSTED,
                     "no certificate authorities can be read from %.200s. Install the "
                     "ca-certificates package, or name a file of them in SSL_CERT_FILE",
                     file ? file : "the usual places");
}

bool authorities_explain(const struct url *url, const struct text *chain, const char *detail,
                         struct error *err)
{
    const gnutls_datum_t pem = {(unsigned char *)text_string(chain), (unsigned)chain->size};
    struct inquiry inquiry = {url, .count = CHAIN_MAX_CERTIFICATES, .now_ms = clock_wall_ms()};

    if (gnutls_x509_trust_list_init(&inquiry.trusted, 0) < 0)
        abort();
    if (gnutls_x509_crt_list_import(inquiry.chain, &inquiry.count, &pem, GNUTLS_X509_FMT_PEM, 0) <
        0)
        inquiry.count = 0;
    /* The authority comes first: without it, the name and the dates are anyone's claim. */
    if (load_authorities(inquiry.trusted, err) &&
        (inquiry.count == 0 ||
         (check_authority(&inquiry, err) && check_name(&inquiry, err) &&
          check_dates(&inquiry, err) && check_authority_dates(&inquiry, err))))
        error_record(err, ERR_UNTRUSTED, "the certificate of %s is not trusted: %s", url->text,
                     detail);
    for (unsigned i = 0; i < inquiry.count; i++)
        gnutls_x509_crt_deinit(inquiry.chain[i]);
    gnutls_x509_trust_list_deinit(inquiry.trusted, 1);
    return false;
}
