/* Callers' addresses, and the proxies whose word about them counts. Nothing here does I/O. */
#pragma once

#include <sys/socket.h>

#include "common/text.h"

#define PROXIES_MAX 64

/* IPv6, or IPv4 mapped into it. */
struct address {
    unsigned char bytes[16];
};

struct proxies {
    struct proxy_network {
        struct address first;
        int bits;
    } networks[PROXIES_MAX];
    int count;
};

struct address address_of_socket(const struct sockaddr *socket);
/* The same for all that one caller is taken to have: an IPv4 address, or an IPv6 /64. It is keyed
 * anew for each process, so that nobody can aim at another's slot in a table. */
uint64_t address_holder_key(const struct address *address);
/* Likewise for its /24 or /48. */
uint64_t address_network_key(const struct address *address);
struct word address_format(const struct address *address);
/* Its /24 or /48. */
struct word address_network(const struct address *address);

/* Takes addresses and ADDRESS/BITS networks, with commas between. */
bool proxies_parse(const char *list, struct proxies *proxies, struct error *err);
bool proxies_include(const struct proxies *proxies, const struct address *address);
/* Who called: the last address in X-Forwarded-For that a proxy wrote and that is not a proxy's. */
struct address proxies_find_caller(const struct proxies *proxies, struct address peer,
                                   const char *forwarded_for);
