/* A thread that drives libmicrohttpd for its share of the connections. What it does for one
 * connection costs the same however many others are idle, parked or stalled. */
#pragma once

#include <microhttpd.h>

#include "server/http/doorway.h"
#include "server/http/tls.h"

struct loop;
struct peer; /* one connection */

struct loop_options {
    struct tls *tls; /* NULL for plain HTTP */
    struct doorway *doorway;
    MHD_AccessHandlerCallback on_request;
    MHD_RequestCompletedCallback on_completed;
    void *context;
};

bool loop_start(const struct loop_options *options, struct loop **loop, struct error *err);
/* From any thread. Takes over the arrival's socket. */
void loop_add(struct loop *loop, const struct arrival *arrival);
/* Every parked request must have been resumed. Those under way get a moment to end. */
void loop_ask_to_stop(struct loop *loop);
/* Waits for the thread to end, and frees the loop. */
void loop_join(struct loop *loop);

/* The steps of a request, on its loop's thread. The first two start the time that the client has
 * for what comes next, and so does the last. */
struct peer *peer_begin_request(struct MHD_Connection *connection);
void peer_note_body(struct peer *peer, size_t size);
void peer_end_body(struct peer *peer);
void peer_end_request(struct peer *peer);

const struct arrival *peer_arrival(const struct peer *peer);
/* From any thread, once for each MHD_suspend_connection. */
void peer_resume(struct peer *peer);
