#include "agent/runner/buffers.h"

#include "common/checkpoint.h"

/* This comes before any allocation, so that a unit never needs more than its own size. */
static void release_unfitting(struct buffers *buffers, const struct unit *unit, uint64_t own)
{
    const struct app *app = &buffers->pool->manifest->app;
    bool all_fit = true;

    for (int i = 0; i < app->buffer_count; i++) {
        struct extent *held = &buffers->held[i];
        const size_t size_bytes = (size_t)unit_buffer_bytes(app, unit, i);

        if (!(own >> i & 1) || held->size_bytes == size_bytes)
            continue;
        if (held->address)
            buffers->pool->backend->release(*held);
        *held = (struct extent){0, size_bytes};
        all_fit = false;
    }
    if (!all_fit)
        pool_make_room(buffers->pool, unit);
}

static bool prepare(struct buffers *buffers, struct stream *stream, int index, int fd,
                    struct error *err)
{
    const struct pool *pool = buffers->pool;
    struct extent *held = &buffers->held[index];

    return (held->address || pool->backend->allocate(held->size_bytes, &held->address, err)) &&
           pool_fill(pool, stream, *held, fd, err);
}

bool buffers_prepare(struct buffers *buffers, struct stream *stream, const struct unit *unit,
                     const int *fds, uint64_t addresses[APP_MAX_BUFFERS], struct error *err)
{
    const uint64_t own = checkpoint_buffers(buffers->pool->manifest);

    release_unfitting(buffers, unit, own);
    for (int i = 0; i < APP_MAX_BUFFERS; i++) {
        if (own >> i & 1 && !prepare(buffers, stream, i, fds[i], err))
            return false;
        addresses[i] = buffers->held[i].address;
    }
    return pool_take(buffers->pool, stream, unit, fds, addresses, err);
}
