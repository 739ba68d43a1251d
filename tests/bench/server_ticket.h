/* Makes libcurl resume TLS 1.3 sessions, which version 7.88 with GnuTLS does not: it turns tickets
 * off, and has no hook before the handshake. So this stands between it and gnutls_init.
 * All connections share the latest ticket, which costs the server the same as one each. */
#pragma once

#include <gnutls/gnutls.h>

/* From now on, each new session takes tickets, and offers the latest. */
void ticket_enable(void);
/* Call it once the reply has begun: the ticket comes after the handshake. */
void ticket_keep(gnutls_session_t session);
