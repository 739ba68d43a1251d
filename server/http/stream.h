/* Replies that are made a chunk at a time, on the readers' threads. The connection's own thread
 * only sends them, and asks for no more than the client has taken. */
#pragma once

#include "server/http/request.h"

/* Adds to `chunk` what a few milliseconds can make, which may be nothing. */
typedef bool stream_producer(struct request *request, struct text *chunk, bool *has_ended,
                             struct error *err);

/* Only ON_READER. The first chunk is made at once, and its failure is the handler's. A later one
 * cuts the connection before the body's end, so the client knows. */
bool reply_stream(struct request *request, const char *type, stream_producer *produce,
                  struct error *err);
/* When a request has ended, whether or not it had a stream. */
void stream_close(struct request *request);
