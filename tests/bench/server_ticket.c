#include "tests/bench/server_ticket.h"

#include <dlfcn.h>
#include <stdbool.h>

static bool is_enabled;
static gnutls_datum_t latest;

void ticket_enable(void)
{
    is_enabled = true;
}

void ticket_keep(gnutls_session_t session)
{
    gnutls_datum_t ticket;

    if (!is_enabled || !(gnutls_session_get_flags(session) & GNUTLS_SFLAGS_SESSION_TICKET) ||
        gnutls_session_get_data2(session, &ticket) != GNUTLS_E_SUCCESS)
        return;
    gnutls_free(latest.data);
    latest = ticket;
}

/* The dynamic linker gives libcurl this one. */
int gnutls_init(gnutls_session_t *session, unsigned int flags)
{
    static int (*real_init)(gnutls_session_t *, unsigned int);

    if (!real_init)
        *(void **)&real_init = dlsym(RTLD_NEXT, "gnutls_init");
    const int outcome = real_init(session, is_enabled ? flags & ~GNUTLS_NO_TICKETS : flags);
    if (outcome == GNUTLS_E_SUCCESS && latest.data)
        gnutls_session_set_data(*session, latest.data, latest.size);
    return outcome;
}
