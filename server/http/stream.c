#include "server/http/stream.h"

#include <stdlib.h>
#include <string.h>

#include "common/log.h"
#include "server/http/loop.h"
#include "server/http/readers.h"

#define BLOCK_BYTES 32768

struct stream {
    stream_producer *produce;
    struct text chunk;
    size_t sent;
    bool has_ended, has_failed;
};

static bool refill(struct request *request, struct error *err)
{
    struct stream *stream = request->stream;

    text_clear(&stream->chunk);
    stream->sent = 0;
    stream->has_failed = !stream->produce(request, &stream->chunk, &stream->has_ended, err);
    if (stream->has_failed)
        log_line("%s failed part of the way: %s", request->route->pattern, err->message);
    return true;
}

static ssize_t read_stream(void *context, uint64_t position, char *bytes, size_t room)
{
    struct request *request = context;
    struct stream *stream = request->stream;
    const size_t size = LESSER(stream->chunk.size - stream->sent, room);
    struct error unused;

    (void)position;
    if (stream->has_failed || !request_readmit(request, &unused))
        return MHD_CONTENT_READER_END_WITH_ERROR;
    if (size) {
        memcpy(bytes, stream->chunk.bytes + stream->sent, size);
        stream->sent += size;
        return (ssize_t)size;
    }
    if (stream->has_ended)
        return MHD_CONTENT_READER_END_OF_STREAM;
    /* While a filter finds nothing to send, no failed write would show that the client has gone. */
    if (!stream->chunk.size && request_is_abandoned(request))
        return MHD_CONTENT_READER_END_WITH_ERROR;
    return readers_take(request, refill, &unused) ? 0 : MHD_CONTENT_READER_END_WITH_ERROR;
}

/* HTTP/1.0 has no chunks, and takes a close for the body's end. So there any other end must be a
 * reset, even if the server is killed. */
static void reset_on_close(const struct request *request, bool resets)
{
    if (request->lacks_chunks)
        setsockopt(peer_arrival(request->peer)->socket, SOL_SOCKET, SO_LINGER,
                   &(struct linger){resets, 0}, sizeof(struct linger));
}

static void free_stream(struct request *request)
{
    text_free(&request->stream->chunk);
    free(request->stream);
    request->stream = NULL;
}

bool reply_stream(struct request *request, const char *type, stream_producer *produce,
                  struct error *err)
{
    struct stream *stream = request->stream = memory_new(1, sizeof *stream);

    stream->produce = produce;
    const bool ok = produce(request, &stream->chunk, &stream->has_ended, err) &&
                    (stream->has_ended || request_take_seat(request, err));
    if (ok && !stream->has_ended) {
        reset_on_close(request, true);
        return reply_response(request, MHD_HTTP_OK, type,
                              MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, BLOCK_BYTES,
                                                                read_stream, request, NULL));
    }
    if (ok)
        reply_bytes(request, type, text_string(&stream->chunk), stream->chunk.size);
    free_stream(request);
    return ok;
}

void stream_close(struct request *request)
{
    const struct stream *stream = request->stream;

    if (!stream)
        return;
    if (request->is_head ||
        (stream->has_ended && !stream->has_failed && stream->sent == stream->chunk.size))
        reset_on_close(request, false);
    else if (request->lacks_chunks)
        /* This resets it now: libmicrohttpd would first end it in good order. */
        (void)!connect(peer_arrival(request->peer)->socket, &(struct sockaddr){AF_UNSPEC, {0}},
                       sizeof(struct sockaddr));
    free_stream(request);
}
