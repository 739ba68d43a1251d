#include "server/http/doorway.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/thread.h"
#include "server/metrics.h"

/* Addresses that share a slot share a limit, but nobody can tell which those are. */
#define ADDRESS_SLOTS (1 << 20)
#define MOST_UNSENT_BYTES (128 * 1024)
#define FULL_REST_MS 20

struct doorway {
    struct doorway_options options;
    pthread_t thread;
    atomic_bool is_open;
    atomic_int count, address_counts[ADDRESS_SLOTS];
};

static atomic_int *count_of(struct doorway *doorway, const struct arrival *arrival)
{
    return &doorway->address_counts[address_holder_key(&arrival->address) % ADDRESS_SLOTS];
}

static void let_in(struct doorway *doorway, struct arrival *arrival)
{
    const struct doorway_options *options = &doorway->options;

    arrival->address = address_of_socket((const struct sockaddr *)&arrival->from);
    arrival->is_proxy = proxies_include(options->proxies, &arrival->address);
    atomic_int *count = count_of(doorway, arrival);
    if (options->address_connections && *count >= options->address_connections &&
        !arrival->is_proxy) {
        metrics_add(METRIC_CONNECTIONS_REFUSED, 1);
        close(arrival->socket);
        return;
    }
    ++*count;
    doorway->count++;
    metrics_add(METRIC_CONNECTIONS, 1);
    metrics_add(METRIC_CONNECTIONS_ACCEPTED, 1);
    /* Or a reply could wait behind the handshake's last packet, for an ACK that is delayed. */
    setsockopt(arrival->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    /* Or each client that stops reading would hold megabytes of the kernel's memory. */
    setsockopt(arrival->socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){MOST_UNSENT_BYTES},
               sizeof(int));
    options->welcome(options->context, arrival);
}

void doorway_note_leaving(struct doorway *doorway, const struct arrival *arrival)
{
    --*count_of(doorway, arrival);
    doorway->count--;
    metrics_add(METRIC_CONNECTIONS, -1);
}

bool doorway_is_crowded(const struct doorway *doorway)
{
    return doorway->count > doorway->options.most_connections * 9 / 10;
}

/* While there is no room, newcomers wait in the kernel's queue. */
static void *accept_all(void *context)
{
    struct doorway *doorway = context;
    struct pollfd listening = {doorway->options.socket, POLLIN, 0};

    while (poll(&listening, 1, -1), doorway->is_open) {
        struct arrival arrival = {-1, .from_bytes = sizeof arrival.from};
        const bool has_room = doorway->count < doorway->options.most_connections;

        if (has_room)
            arrival.socket = accept4(listening.fd, (struct sockaddr *)&arrival.from,
                                     &arrival.from_bytes, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (arrival.socket >= 0)
            let_in(doorway, &arrival);
        else if (!has_room || (errno != EAGAIN && errno != ECONNABORTED))
            clock_sleep_ms(FULL_REST_MS);
    }
    return NULL;
}

struct doorway *doorway_new(const struct doorway_options *options)
{
    struct doorway *doorway = memory_new(1, sizeof *doorway);

    doorway->options = *options;
    return doorway;
}

void doorway_open(struct doorway *doorway)
{
    doorway->is_open = true;
    doorway->thread = thread_start(accept_all, doorway);
}

void doorway_close(struct doorway *doorway)
{
    const bool was_open = atomic_exchange(&doorway->is_open, false);

    /* This also wakes the thread. */
    shutdown(doorway->options.socket, SHUT_RDWR);
    if (was_open)
        pthread_join(doorway->thread, NULL);
    file_close(&doorway->options.socket);
}

void doorway_free(struct doorway *doorway)
{
    free(doorway);
}
