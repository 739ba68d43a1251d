/* The thread that accepts connections, and keeps their number within the limits. */
#pragma once

#include <netinet/in.h>

#include "server/http/address.h"

struct doorway;

struct arrival {
    int socket;
    struct sockaddr_in6 from; /* or the shorter sockaddr_in */
    socklen_t from_bytes;
    struct address address;
    bool is_proxy;
};

struct doorway_options {
    int socket; /* listening; the doorway takes it over */
    const struct proxies *proxies;
    int64_t most_connections;
    int64_t address_connections; /* 0 is no limit */
    void (*welcome)(void *context, const struct arrival *arrival);
    void *context;
};

struct doorway *doorway_new(const struct doorway_options *options);
void doorway_open(struct doorway *doorway);
/* Nobody is welcomed after this, and the port refuses connections. */
void doorway_close(struct doorway *doorway);
void doorway_free(struct doorway *doorway);

/* Any thread may call these. The first is owed once for each welcome. */
void doorway_note_leaving(struct doorway *doorway, const struct arrival *arrival);
/* Whether connections are running out, so that idle ones should make room. */
bool doorway_is_crowded(const struct doorway *doorway);
