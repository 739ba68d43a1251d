/* libmicrohttpd 0.9.75 has three costs that this file keeps away:
 *  - In poll mode each turn visits every connection, so this uses epoll.
 *  - In epoll mode it tries a pending TLS handshake again without rest. So a handshake that runs
 *    out of bytes is suspended here, until its socket has more.
 *  - Each resume walks all of a daemon's suspended connections. So a loop has many small daemons.
 */
#include "server/http/loop.h"

#include <errno.h>
#include <gnutls/abstract.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/thread.h"
#include "server/metrics.h"
#include "server/ring.h"

#define ROOM_CONNECTIONS 256
#define CONNECTION_BYTES ((size_t)(16 * KIB))
/* For a request's head, with the handshake or the silence before it; for each BODY_STEP_BYTES of
 * its body; and for any of its reply to be read. */
#define PATIENCE_MS 30000
#define CROWDED_PATIENCE_MS 3000
#define BODY_STEP_BYTES 1024
#define FAREWELL_MS 2000
#define EVENTS_AT_ONCE 64

/* What an epoll event points to begins with this. The inbox's is NULL. */
enum source {
    SOURCE_ROOM,
    SOURCE_PEER,
};

/* A daemon and its connections. */
struct room {
    enum source source;
    struct MHD_Daemon *daemon;
    int peer_count;
    int64_t due_ms; /* when it must next run */
    struct room *next;
};

struct peer {
    enum source source;
    struct arrival arrival;
    struct loop *loop;
    struct room *room;
    struct MHD_Connection *connection;
    struct credentials *credentials;
    bool has_shaken_hands, awaits_handshake;
    size_t step_bytes;
    /* While it owes us bytes, it is in the loop's ring of debtors. */
    int64_t owing_since_ms;
    struct ring debt;
    struct peer *next_in_inbox;
};

struct loop {
    struct loop_options options;
    pthread_t thread;
    int epoll, bell;
    struct room *rooms;
    struct ring debtors;
    struct peer *entering;
    int request_count;
    int64_t now_ms, end_ms;

    pthread_mutex_t lock;
    struct peer *inbox, **inbox_end; /* new peers, and those to resume */
    bool must_stop;
};

static bool watch(const struct loop *loop, int fd, void *source)
{
    return epoll_ctl(loop->epoll, EPOLL_CTL_ADD, fd,
                     &(struct epoll_event){EPOLLIN, {.ptr = source}}) == 0;
}

static void stop_timing(struct peer *peer)
{
    ring_leave(&peer->debt);
}

static void start_timing(struct peer *peer)
{
    stop_timing(peer);
    peer->owing_since_ms = peer->loop->now_ms;
    peer->step_bytes = 0;
    ring_join(&peer->loop->debtors, &peer->debt);
}

static struct peer *debtor(struct ring *debt)
{
    return RING_OWNER(debt, struct peer, debt);
}

/* Without TLS, a daemon stops reading after a short read, and so misses an end that came with those
 * bytes. A cut upload would keep its file locked. Shutting the socket makes a new event. */
static void notice_end(const struct peer *peer)
{
    char byte;

    if (!peer->loop->options.tls && recv(peer->arrival.socket, &byte, 1, MSG_PEEK) == 0)
        shutdown(peer->arrival.socket, SHUT_RD);
}

struct peer *peer_begin_request(struct MHD_Connection *connection)
{
    struct peer *peer =
        MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;

    peer->loop->request_count++;
    notice_end(peer);
    start_timing(peer);
    return peer;
}

void peer_note_body(struct peer *peer, size_t size)
{
    notice_end(peer);
    if ((peer->step_bytes += size) >= BODY_STEP_BYTES)
        start_timing(peer);
}

void peer_end_body(struct peer *peer)
{
    stop_timing(peer);
}

void peer_end_request(struct peer *peer)
{
    peer->loop->request_count--;
    start_timing(peer);
}

const struct arrival *peer_arrival(const struct peer *peer)
{
    return &peer->arrival;
}

static void post(struct loop *loop, struct peer *peer)
{
    peer->next_in_inbox = NULL;
    pthread_mutex_lock(&loop->lock);
    const bool was_empty = !loop->inbox;
    *loop->inbox_end = peer;
    loop->inbox_end = &peer->next_in_inbox;
    pthread_mutex_unlock(&loop->lock);
    if (was_empty)
        eventfd_write(loop->bell, 1);
}

void peer_resume(struct peer *peer)
{
    post(peer->loop, peer);
}

void loop_add(struct loop *loop, const struct arrival *arrival)
{
    struct peer *peer = memory_new(1, sizeof *peer);

    *peer = (struct peer){SOURCE_PEER, *arrival, .loop = loop};
    ring_start(&peer->debt);
    post(loop, peer);
}

static void resume(struct peer *peer)
{
    if (peer->awaits_handshake)
        epoll_ctl(peer->loop->epoll, EPOLL_CTL_DEL, peer->arrival.socket, NULL);
    peer->awaits_handshake = false;
    MHD_resume_connection(peer->connection);
    peer->room->due_ms = 0;
}

/* How GnuTLS reads the socket. */
static ssize_t pull(void *context, void *bytes, size_t size)
{
    struct peer *peer = context;
    const ssize_t got = recv(peer->arrival.socket, bytes, size, 0);

    /* GnuTLS takes an end within a record for a pause, and no further event would come. */
    if (got == 0) {
        errno = ECONNRESET;
        return -1;
    }
    if (got > 0 || errno != EAGAIN || peer->has_shaken_hands || peer->awaits_handshake)
        return got;
    if (!watch(peer->loop, peer->arrival.socket, peer))
        return -1;
    peer->awaits_handshake = true;
    MHD_suspend_connection(peer->connection);
    errno = EAGAIN;
    return -1;
}

/* The client's Finished is the last that any handshake reads. */
static int on_finished(gnutls_session_t session, unsigned type, unsigned when, unsigned is_incoming,
                       const gnutls_datum_t *message)
{
    struct peer *peer = gnutls_transport_get_ptr(session);

    (void)type, (void)when, (void)message;
    if (is_incoming && !peer->has_shaken_hands) {
        peer->has_shaken_hands = true;
        metrics_add(gnutls_session_is_resumed(session) ? METRIC_HANDSHAKES_RESUMED
                                                       : METRIC_HANDSHAKES_FULL,
                    1);
    }
    return 0;
}

static void secure(struct peer *peer)
{
    gnutls_session_t session =
        MHD_get_connection_info(peer->connection, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session;
    void *for_reading, *for_writing;

    peer->credentials = tls_prepare_session(peer->loop->options.tls, session);
    gnutls_transport_get_ptr2(session, &for_reading, &for_writing);
    gnutls_transport_set_ptr2(session, peer, for_writing);
    gnutls_transport_set_pull_function(session, pull);
    gnutls_handshake_set_hook_function(session, GNUTLS_HANDSHAKE_FINISHED, GNUTLS_HOOK_POST,
                                       on_finished);
}

static void free_peer(struct peer *peer)
{
    stop_timing(peer);
    doorway_note_leaving(peer->loop->options.doorway, &peer->arrival);
    tls_release(peer->credentials);
    free(peer);
}

static void on_connection(void *context, struct MHD_Connection *connection, void **place,
                          enum MHD_ConnectionNotificationCode code)
{
    struct loop *loop = context;
    struct peer *peer = *place;

    if (code == MHD_CONNECTION_NOTIFY_CLOSED) {
        peer->room->peer_count--;
        free_peer(peer);
        return;
    }
    peer = *place = loop->entering;
    loop->entering = NULL;
    peer->connection = connection;
    peer->room->peer_count++;
    if (loop->options.tls)
        secure(peer);
    start_timing(peer);
}

/* A daemon will not start without a source of certificates, but every session is given its own. */
static int no_certificate(gnutls_session_t session, const gnutls_datum_t *authorities,
                          int authority_count, const gnutls_pk_algorithm_t *algorithms,
                          int algorithm_count, gnutls_pcert_st **chain, unsigned *chain_count,
                          gnutls_privkey_t *key)
{
    (void)session, (void)authorities, (void)authority_count, (void)algorithms;
    (void)algorithm_count, (void)chain, (void)chain_count, (void)key;
    return -1;
}

static struct room *open_room(struct loop *loop)
{
    const struct loop_options *options = &loop->options;
    struct room *room = memory_new(1, sizeof *room);

    room->daemon = MHD_start_daemon(
        MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET | MHD_ALLOW_SUSPEND_RESUME |
            (options->tls ? MHD_USE_TLS : 0),
        0, NULL, NULL, options->on_request, options->context, MHD_OPTION_CONNECTION_LIMIT,
        (unsigned)ROOM_CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)PATIENCE_MS / 1000,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_BYTES, MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1,
        MHD_OPTION_NOTIFY_COMPLETED, options->on_completed, options->context,
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, loop,
        options->tls ? MHD_OPTION_HTTPS_PRIORITIES : MHD_OPTION_END, TLS_PRIORITIES,
        MHD_OPTION_HTTPS_CERT_CALLBACK, no_certificate, MHD_OPTION_END);
    if (room->daemon &&
        watch(loop, MHD_get_daemon_info(room->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd, room))
        return room;
    MHD_stop_daemon(room->daemon);
    free(room);
    return NULL;
}

static void admit(struct loop *loop, struct peer *peer)
{
    const struct arrival arrival = peer->arrival;
    struct room **place = &loop->rooms;

    while (*place && (*place)->peer_count == ROOM_CONNECTIONS)
        place = &(*place)->next;
    if (!*place)
        *place = open_room(loop);
    peer->room = *place;
    loop->entering = peer;
    /* If this fails, it closes the socket. */
    if (*place)
        MHD_add_connection((*place)->daemon, arrival.socket, (const struct sockaddr *)&arrival.from,
                           arrival.from_bytes);
    else
        close(arrival.socket);
    if (loop->entering)
        free_peer(loop->entering);
    loop->entering = NULL;
}

static void empty_inbox(struct loop *loop)
{
    eventfd_t unused;

    eventfd_read(loop->bell, &unused);
    pthread_mutex_lock(&loop->lock);
    struct peer *peer = loop->inbox;
    loop->inbox = NULL;
    loop->inbox_end = &loop->inbox;
    if (loop->must_stop)
        loop->end_ms = LESSER(loop->end_ms, loop->now_ms + FAREWELL_MS);
    pthread_mutex_unlock(&loop->lock);
    for (struct peer *next; peer; peer = next) {
        next = peer->next_in_inbox;
        if (peer->connection)
            resume(peer);
        else
            admit(loop, peer);
    }
}

/* When the oldest debtor's time is up. */
static int64_t debt_due_ms(const struct loop *loop)
{
    if (ring_is_alone(&loop->debtors))
        return INT64_MAX;
    return debtor(loop->debtors.newer)->owing_since_ms +
           (doorway_is_crowded(loop->options.doorway) ? CROWDED_PATIENCE_MS : PATIENCE_MS);
}

static void cut_overdue(struct loop *loop)
{
    while (debt_due_ms(loop) <= loop->now_ms) {
        struct peer *peer = debtor(loop->debtors.newer);

        /* Its daemon sees the socket end, and clears up. */
        shutdown(peer->arrival.socket, SHUT_RDWR);
        if (peer->awaits_handshake)
            resume(peer);
        stop_timing(peer);
        metrics_add(METRIC_CONNECTIONS_OVERDUE, 1);
    }
}

/* Returns when that is next needed. */
static int64_t run_rooms(struct loop *loop)
{
    int64_t due_ms = INT64_MAX;

    for (struct room *room = loop->rooms; room; room = room->next) {
        MHD_UNSIGNED_LONG_LONG wait_ms;

        if (room->due_ms <= loop->now_ms) {
            MHD_run(room->daemon);
            room->due_ms = MHD_get_timeout(room->daemon, &wait_ms) == MHD_YES
                               ? loop->now_ms + (int64_t)wait_ms
                               : INT64_MAX;
        }
        due_ms = LESSER(due_ms, room->due_ms);
    }
    return due_ms;
}

static void take_events(struct loop *loop, int64_t until_ms)
{
    struct epoll_event events[EVENTS_AT_ONCE];
    const int count = epoll_wait(loop->epoll, events, EVENTS_AT_ONCE, clock_timeout_ms(until_ms));

    loop->now_ms = clock_monotonic_ms();
    for (int i = 0; i < count; i++) {
        void *source = events[i].data.ptr;

        if (!source)
            empty_inbox(loop);
        else if (*(enum source *)source == SOURCE_PEER)
            resume(source);
        else
            ((struct room *)source)->due_ms = 0;
    }
}

static void close_rooms(struct loop *loop)
{
    /* No daemon stops with a connection suspended, so pending handshakes are woken first. */
    for (struct ring *debt = loop->debtors.newer; debt != &loop->debtors; debt = debt->newer)
        if (debtor(debt)->awaits_handshake)
            resume(debtor(debt));
    for (struct room *room; (room = loop->rooms); free(room)) {
        loop->rooms = room->next;
        MHD_stop_daemon(room->daemon);
    }
}

static void *turn(void *context)
{
    struct loop *loop = context;

    for (int64_t due_ms = INT64_MAX;
         loop->end_ms == INT64_MAX || (loop->request_count > 0 && loop->now_ms < loop->end_ms);) {
        take_events(loop, LESSER(due_ms, loop->end_ms));
        cut_overdue(loop);
        const int64_t rooms_ms = run_rooms(loop), debtors_ms = debt_due_ms(loop);
        due_ms = LESSER(rooms_ms, debtors_ms);
    }
    close_rooms(loop);
    return NULL;
}

static void free_loop(struct loop *loop)
{
    file_close(&loop->epoll);
    file_close(&loop->bell);
    free(loop);
}

bool loop_start(const struct loop_options *options, struct loop **started, struct error *err)
{
    struct loop *loop = memory_new(1, sizeof *loop);

    *loop = (struct loop){*options,
                          .epoll = epoll_create1(EPOLL_CLOEXEC),
                          .bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                          .debtors = {.older = &loop->debtors, .newer = &loop->debtors},
                          .end_ms = INT64_MAX,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .inbox_end = &loop->inbox};
    if (!watch(loop, loop->bell, NULL) || !(loop->rooms = open_room(loop))) {
        free_loop(loop);
        return error_set(err, ERR_SYSTEM,
                         "libmicrohttpd did not start: it needs TLS, epoll and a few free files");
    }
    loop->thread = thread_start(turn, loop);
    *started = loop;
    return true;
}

void loop_ask_to_stop(struct loop *loop)
{
    pthread_mutex_lock(&loop->lock);
    loop->must_stop = true;
    pthread_mutex_unlock(&loop->lock);
    eventfd_write(loop->bell, 1);
}

void loop_join(struct loop *loop)
{
    pthread_join(loop->thread, NULL);
    free_loop(loop);
}
