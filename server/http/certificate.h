/* The server's TLS certificate. */
#pragma once

#include <gnutls/gnutls.h>

#include "common/hash.h"

/* Both are PEM. Start from {0}. */
struct certificate {
    struct text chain, key;
};

/* A self-signed one that names `host`, so that other tools can be told to trust it. */
bool certificate_make(const char *host, struct certificate *certificate, struct error *err);
/* Also checks that the key is the certificate's. */
bool certificate_read(const char *chain_path, const char *key_path, struct certificate *certificate,
                      struct error *err);
/* The same, and gives the pair ready for use. The caller frees the credentials. */
bool certificate_load(const char *chain_path, const char *key_path, struct certificate *certificate,
                      gnutls_certificate_credentials_t *credentials, struct error *err);
/* A self-signed certificate is pinned. Any other must name `host`, since agents will check that. */
bool certificate_pin(const struct certificate *certificate, const char *host, bool *has_pin,
                     struct hash *pin, struct error *err);
/* 0 if it cannot be read. */
int64_t certificate_expiry_ms(const struct certificate *certificate);
void certificate_free(struct certificate *certificate);
