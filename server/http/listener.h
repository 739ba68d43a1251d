/* Sockets and addresses. */
#pragma once

#include <sys/socket.h>

#include "common/text.h"

/* `address` is HOST:PORT, where HOST may be * or an IPv6 address in brackets. */
bool listener_parse(const char *address, struct word *host, int64_t *port, struct error *err);
bool listener_open(const char *address, int *fd, struct error *err);
int listener_port(int fd);
/* Raises the limit on open files, and returns how many connections that leaves room for. */
int64_t listener_raise_limit(void);
/* Closing a socket with a request's body unread resets it, and the reply may be lost. This takes
 * over a duplicate of the socket, and discards what comes for a few seconds. */
void listener_linger(int fd);

enum reach {
    REACH_LOOPBACK,
    REACH_PRIVATE,
    REACH_PUBLIC,
};

/* Goes by the address, or the form of the name; it looks nothing up. */
enum reach listener_reach_of(const char *host);
