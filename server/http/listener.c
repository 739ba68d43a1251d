#include "server/http/listener.h"

#include "common/process.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/thread.h"
#include "common/value.h"

#define MOST_OPEN_FILES 1048576
#define SPARE_FILES 128
#define MOST_LINGERING 32
#define LINGER_MS 5000

static bool bind_to(const char *host, const char *port, int *fd)
{
    const struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    struct addrinfo *found;

    errno = EADDRNOTAVAIL;
    if (getaddrinfo(host, port, &hints, &found) != 0)
        return false;
    *fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    const bool ok =
        *fd >= 0 && setsockopt(*fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        (found->ai_family != AF_INET6 ||
         setsockopt(*fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int)) == 0) &&
        bind(*fd, found->ai_addr, found->ai_addrlen) == 0 && listen(*fd, SOMAXCONN) == 0;
    const int cause = errno;
    freeaddrinfo(found);
    if (!ok)
        file_close(fd);
    errno = cause;
    return ok;
}

bool listener_parse(const char *address, struct word *host, int64_t *port, struct error *err)
{
    const char *colon = strrchr(address, ':');
    const int brackets = address[0] == '[';

    if (!colon || colon - address <= 2L * brackets)
        return error_set(err, ERR_INVALID,
                         "listen is \"%.60s\", but must be ADDRESS:PORT, such as *:8443", address);
    *host = word_printf("%.*s", (int)(colon - address) - 2 * brackets, address + brackets);
    return value_parse_between("the port to listen on", colon + 1, 0, 65535, port, err);
}

bool listener_open(const char *address, int *fd, struct error *err)
{
    struct word host;
    int64_t port;

    *fd = -1;
    if (!listener_parse(address, &host, &port, err))
        return false;
    const struct word service = word_printf("%d", (int)port);
    if (text_equal(host.text, "*")
            ? bind_to("::", service.text, fd) || bind_to("0.0.0.0", service.text, fd)
            : bind_to(host.text, service.text, fd))
        return true;
    return error_errno(err, "cannot listen on %s", address);
}

int listener_port(int fd)
{
    /* The port is at the same place in an IPv4 address. */
    struct sockaddr_in6 address = {0};

    getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address});
    return ntohs(address.sin6_port);
}

int64_t listener_raise_limit(void)
{
    /* The rest are for the files that connections have open. */
    return GREATER((process_raise_file_limit(MOST_OPEN_FILES) - SPARE_FILES) * 3 / 4, 16);
}

static atomic_int lingering;

static void *discard(void *context)
{
    struct pollfd socket = {(int)(intptr_t)context, POLLIN, 0};
    const int64_t until_ms = clock_monotonic_ms() + LINGER_MS;
    char bytes[65536];

    for (int64_t left_ms = LINGER_MS; left_ms > 0; left_ms = until_ms - clock_monotonic_ms())
        if (poll(&socket, 1, (int)left_ms) <= 0 ||
            recv(socket.fd, bytes, sizeof bytes, MSG_DONTWAIT) <= 0)
            break;
    close(socket.fd);
    lingering--;
    return NULL;
}

void listener_linger(int fd)
{
    void *context = (void *)(intptr_t)fd; /* NOLINT(performance-no-int-to-ptr) */
    struct error unused;

    if (fd < 0 ||
        (lingering++ < MOST_LINGERING && thread_start_detached(discard, context, &unused)))
        return;
    lingering--;
    close(fd);
}

static enum reach reach_of_name(const char *host)
{
    static const char *const private_endings[] = {".local", ".lan", ".internal", ".arpa"};
    const char *ending = strrchr(host, '.');

    if (strcasecmp(host, "localhost") == 0)
        return REACH_LOOPBACK;
    for (size_t i = 0; ending && i < COUNT_OF(private_endings); i++)
        if (strcasecmp(ending, private_endings[i]) == 0)
            return REACH_PRIVATE;
    return ending ? REACH_PUBLIC : REACH_PRIVATE;
}

enum reach listener_reach_of(const char *host)
{
    struct in6_addr six;
    unsigned char four[4];

    if (inet_pton(AF_INET6, host, &six) == 1)
        return IN6_IS_ADDR_LOOPBACK(&six)    ? REACH_LOOPBACK
               : six.s6_addr[0] >> 1 == 0x7e ? REACH_PRIVATE
                                             : REACH_PUBLIC;
    if (inet_pton(AF_INET, host, four) != 1)
        return reach_of_name(host);
    if (four[0] == 127)
        return REACH_LOOPBACK;
    const bool is_private = four[0] == 10 || (four[0] == 172 && four[1] >> 4 == 1) ||
                            (four[0] == 192 && four[1] == 168) ||
                            (four[0] == 100 && four[1] >> 6 == 1);
    return is_private ? REACH_PRIVATE : REACH_PUBLIC;
}
