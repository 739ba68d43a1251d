#include "server/http/certificate.h"

#include <arpa/inet.h>
#include <gnutls/abstract.h>
#include <gnutls/crypto.h>
#include <gnutls/x509.h>
#include <string.h>
#include <time.h>

#include "common/file.h"

#define PEM_MAX_BYTES MIB
#define DAY_SECONDS 86400L
/* Agents go by the pin and ignore the dates; other tools should not be cut off either. */
#define VALID_DAYS (30L * 365)

/* Keeps the first failure of a series of GnuTLS calls, each of which is safe after one. */
static void note(int *first, int result)
{
    if (*first >= 0)
        *first = result;
}

static gnutls_datum_t datum_of(const struct text *text)
{
    return (gnutls_datum_t){(unsigned char *)text->bytes, (unsigned)text->size};
}

static int add_name(gnutls_x509_crt_t made, const char *host)
{
    unsigned char address[16];
    const unsigned size = inet_pton(AF_INET, host, address) == 1    ? 4
                          : inet_pton(AF_INET6, host, address) == 1 ? 16
                                                                    : 0;

    if (size)
        return gnutls_x509_crt_set_subject_alt_name(made, GNUTLS_SAN_IPADDRESS, address, size,
                                                    GNUTLS_FSAN_APPEND);
    return gnutls_x509_crt_set_subject_alt_name(made, GNUTLS_SAN_DNSNAME, host,
                                                (unsigned)strlen(host), GNUTLS_FSAN_APPEND);
}

static int fill_and_sign(gnutls_x509_crt_t made, gnutls_x509_privkey_t key, const char *host)
{
    unsigned char serial[16] = {0}, key_id[32];
    size_t id_size = sizeof key_id;
    int result = gnutls_rnd(GNUTLS_RND_NONCE, serial, sizeof serial);

    serial[0] = (serial[0] & 0x3f) | 0x40;
    note(&result, gnutls_x509_crt_set_version(made, 3));
    note(&result, gnutls_x509_crt_set_serial(made, serial, sizeof serial));
    note(&result, gnutls_x509_crt_set_dn(made, "CN=lull project", NULL));
    note(&result, gnutls_x509_crt_set_activation_time(made, time(NULL) - DAY_SECONDS));
    note(&result, gnutls_x509_crt_set_expiration_time(made, time(NULL) + VALID_DAYS * DAY_SECONDS));
    note(&result, gnutls_x509_crt_set_key(made, key));
    note(&result, gnutls_x509_crt_set_basic_constraints(made, 0, -1));
    note(&result, gnutls_x509_crt_set_key_purpose_oid(made, GNUTLS_KP_TLS_WWW_SERVER, 0));
    note(&result, gnutls_x509_crt_get_key_id(made, 0, key_id, &id_size));
    note(&result, gnutls_x509_crt_set_subject_key_id(made, key_id, id_size));
    note(&result, gnutls_x509_crt_set_authority_key_id(made, key_id, id_size));
    note(&result, add_name(made, host));
    note(&result, gnutls_x509_crt_sign2(made, made, key, GNUTLS_DIG_SHA256, 0));
    return result;
}

static void keep(struct text *text, gnutls_datum_t exported)
{
    text_add(text, exported.data, exported.size);
    gnutls_free(exported.data);
}

bool certificate_make(const char *host, struct certificate *certificate, struct error *err)
{
    gnutls_datum_t chain = {0}, secret = {0};
    gnutls_x509_privkey_t key = NULL;
    gnutls_x509_crt_t made = NULL;
    int result;

    if ((result = gnutls_x509_privkey_init(&key)) >= 0 &&
        (result = gnutls_x509_crt_init(&made)) >= 0 &&
        (result = gnutls_x509_privkey_generate(
             key, GNUTLS_PK_ECDSA, GNUTLS_CURVE_TO_BITS(GNUTLS_ECC_CURVE_SECP256R1), 0)) >= 0 &&
        (result = fill_and_sign(made, key, host)) >= 0) {
        note(&result, gnutls_x509_crt_export2(made, GNUTLS_X509_FMT_PEM, &chain));
        note(&result, gnutls_x509_privkey_export2(key, GNUTLS_X509_FMT_PEM, &secret));
    }
    keep(&certificate->chain, chain);
    keep(&certificate->key, secret);
    gnutls_x509_crt_deinit(made);
    gnutls_x509_privkey_deinit(key);
    return result >= 0 ||
           error_set(err, ERR_SYSTEM, "cannot make a certificate: %s", gnutls_strerror(result));
}

bool certificate_load(const char *chain_path, const char *key_path, struct certificate *certificate,
                      gnutls_certificate_credentials_t *credentials, struct error *err)
{
    if (!file_read_text(chain_path, PEM_MAX_BYTES, &certificate->chain, err) ||
        !file_read_text(key_path, PEM_MAX_BYTES, &certificate->key, err))
        return false;
    const gnutls_datum_t chain = datum_of(&certificate->chain), key = datum_of(&certificate->key);
    int result = gnutls_certificate_allocate_credentials(credentials);
    if (result >= 0) {
        result =
            gnutls_certificate_set_x509_key_mem(*credentials, &chain, &key, GNUTLS_X509_FMT_PEM);
        if (result < 0)
            gnutls_certificate_free_credentials(*credentials);
    }
    return result >= 0 ||
           error_set(err, ERR_INVALID,
                     "%s and %s are not a certificate and its unencrypted key, as PEM: %s",
                     chain_path, key_path, gnutls_strerror(result));
}

bool certificate_read(const char *chain_path, const char *key_path, struct certificate *certificate,
                      struct error *err)
{
    gnutls_certificate_credentials_t trial;

    if (!certificate_load(chain_path, key_path, certificate, &trial, err))
        return false;
    gnutls_certificate_free_credentials(trial);
    return true;
}

bool certificate_pin(const struct certificate *certificate, const char *host, bool *has_pin,
                     struct hash *pin, struct error *err)
{
    const gnutls_datum_t chain = datum_of(&certificate->chain);
    gnutls_datum_t encoded = {0};
    gnutls_x509_crt_t first = NULL;
    gnutls_pubkey_t key = NULL;
    int result;

    if ((result = gnutls_x509_crt_init(&first)) >= 0 && (result = gnutls_pubkey_init(&key)) >= 0 &&
        (result = gnutls_x509_crt_import(first, &chain, GNUTLS_X509_FMT_PEM)) >= 0 &&
        (result = gnutls_pubkey_import_x509(key, first, 0)) >= 0)
        result = gnutls_pubkey_export2(key, GNUTLS_X509_FMT_DER, &encoded);
    bool ok = result >= 0 || error_set(err, ERR_INVALID, "cannot read the certificate: %s",
                                       gnutls_strerror(result));
    if (ok) {
        *has_pin = gnutls_x509_crt_check_issuer(first, first);
        *pin = hash_bytes(encoded.data, encoded.size);
        ok = *has_pin || gnutls_x509_crt_check_hostname(first, host) ||
             error_set(err, ERR_INVALID, "the certificate is not for %s, so agents would refuse it",
                       host);
    }
    gnutls_free(encoded.data);
    gnutls_pubkey_deinit(key);
    gnutls_x509_crt_deinit(first);
    return ok;
}

int64_t certificate_expiry_ms(const struct certificate *certificate)
{
    const gnutls_datum_t chain = datum_of(&certificate->chain);
    gnutls_x509_crt_t first = NULL;
    int64_t seconds = 0;

    if (gnutls_x509_crt_init(&first) >= 0 &&
        gnutls_x509_crt_import(first, &chain, GNUTLS_X509_FMT_PEM) >= 0)
        seconds = gnutls_x509_crt_get_expiration_time(first);
    gnutls_x509_crt_deinit(first);
    return 1000 * GREATER(seconds, 0);
}

void certificate_free(struct certificate *certificate)
{
    text_free(&certificate->chain);
    text_free(&certificate->key);
}
