/* The certificate and the key for session tickets that new connections get. Either can be replaced
 * while connections keep what they began with. */
#pragma once

#include <gnutls/gnutls.h>

#include "common/file.h"

/* The cheapest first. With P-384 a handshake costs three times as much, and AES-256 brings SHA-384,
 * for which processors have no instructions. */
#define TLS_PRIORITIES                                                                             \
    "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2:-GROUP-ALL:+GROUP-X25519:+GROUP-SECP256R1:"        \
    "-CIPHER-ALL:+AES-128-GCM:+CHACHA20-POLY1305:+AES-256-GCM:%SERVER_PRECEDENCE"

struct tls;
struct credentials;

struct tls_files {
    struct path chain, key;
    struct path link; /* to check the certificate against; it need not exist */
};

bool tls_open(const struct tls_files *files, struct tls **tls, struct error *err);
void tls_close(struct tls *tls);
/* Call now and then, from one thread at a time. Reads the files again if they have changed, or if
 * it must, and logs the outcome. Also replaces the tickets' key when that is due. Returns whether
 * it has taken up a certificate. */
bool tls_refresh(struct tls *tls, bool must_reload);

/* From any thread. Release what this gives once the session has ended. */
struct credentials *tls_prepare_session(struct tls *tls, gnutls_session_t session);
void tls_release(struct credentials *credentials);
