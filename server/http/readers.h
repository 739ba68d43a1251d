/* The threads that answer researchers and the public. They give way to those that schedule, and
 * callers with no token have their own, so a crowd of strangers slows only strangers. */
#pragma once

#include "server/http/request.h"

/* Of replies that stream or wait: each holds a connection, and a chunk of memory. */
#define SEATS_MOST 2048
#define SEATS_OF_CALLER 128

struct readers *readers_start(int64_t most_connections);
void readers_stop(struct readers *readers);
/* From the connection's thread. Parks the request, runs `job` as its handler, and resumes it. */
bool readers_take(struct request *request, request_handler *job, struct error *err);
/* When a request has ended, whether or not it had a seat. */
void readers_free_seat(struct request *request);
