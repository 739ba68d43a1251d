#include "agent/runner/buffers.h"

#include <stdlib.h>

#include "common/file.h"

#define CHUNK_BYTES ((size_t)(4 * MIB))

static bool read_file(const struct buffers *buffers, int index, int fd, struct error *err)
{
    const struct allocation *held = &buffers->held[index];
    char *chunk = memory_new(LESSER(held->size_bytes, CHUNK_BYTES), 1);
    bool ok = true;

    for (size_t done = 0; ok && done < held->size_bytes; done += CHUNK_BYTES) {
        const size_t size = LESSER(held->size_bytes - done, CHUNK_BYTES);

        ok = (file_read_at(fd, chunk, size, (int64_t)done) ||
              error_errno(err, "cannot read the file for %s", buffers->app->buffers[index].name)) &&
             buffers->backend->upload(held->address + done, chunk, size, err);
    }
    free(chunk);
    return ok;
}

static bool allocate(struct buffers *buffers, const struct unit *unit, int index, struct error *err)
{
    struct allocation *held = &buffers->held[index];

    held->size_bytes = (size_t)unit_buffer_bytes(buffers->app, unit, index);
    return buffers->backend->allocate(held->size_bytes, &held->address, err);
}

static bool zero(const struct buffers *buffers, int index, struct error *err)
{
    const struct allocation *held = &buffers->held[index];

    return held->size_bytes == 0 ||
           buffers->backend->set_bytes(held->address, 0, held->size_bytes, err);
}

bool buffers_make_tables(struct buffers *buffers, const struct unit *sizes, const int *fds,
                         struct error *err)
{
    for (int i = 0; i < buffers->app->buffer_count; i++) {
        const struct buffer *buffer = &buffers->app->buffers[i];

        if (buffer->role == ROLE_TABLE &&
            !(allocate(buffers, sizes, i, err) &&
              (buffer->file ? read_file(buffers, i, *fds++, err) : zero(buffers, i, err))))
            return false;
    }
    return true;
}

void buffers_seal_tables(struct buffers *buffers, const uint64_t *addresses)
{
    for (int i = 0; i < buffers->app->buffer_count; i++) {
        if (buffers->app->buffers[i].role == ROLE_TABLE) {
            buffers->held[i].address = addresses[i];
            buffers->backend->protect(addresses[i], buffers->held[i].size_bytes);
        }
    }
}

/* All of this comes before any allocation, so that a unit never needs more than its own size. */
static void release_unfitting(struct buffers *buffers, const struct unit *unit)
{
    for (int i = 0; i < buffers->app->buffer_count; i++) {
        struct allocation *held = &buffers->held[i];
        const bool fits =
            buffers->app->buffers[i].role == ROLE_INPUT
                ? hash_equal(&held->content, &unit->inputs[i].sha256) &&
                      !(buffers->writable >> i & 1)
                : held->size_bytes == (size_t)unit_buffer_bytes(buffers->app, unit, i);

        if (held->address && !fits) {
            buffers->backend->release(held->address, held->size_bytes);
            *held = (struct allocation){0};
        }
    }
}

static bool prepare_input(struct buffers *buffers, const struct unit *unit, int index, int fd,
                          struct error *err)
{
    struct allocation *held = &buffers->held[index];

    if (held->address)
        return true;
    if (!allocate(buffers, unit, index, err) || !read_file(buffers, index, fd, err))
        return false;
    held->content = unit->inputs[index].sha256;
    buffers->backend->protect(held->address, held->size_bytes);
    return true;
}

bool buffers_prepare(struct buffers *buffers, const struct unit *unit, const int *fds,
                     struct error *err)
{
    bool ok = true;

    release_unfitting(buffers, unit);
    for (int i = 0; ok && i < buffers->app->buffer_count; i++) {
        const enum role role = buffers->app->buffers[i].role;

        if (role == ROLE_INPUT)
            ok = prepare_input(buffers, unit, i, *fds++, err);
        else if (role != ROLE_TABLE)
            ok = (buffers->held[i].address || allocate(buffers, unit, i, err)) &&
                 zero(buffers, i, err);
    }
    return ok;
}

void buffers_addresses(const struct buffers *buffers, uint64_t addresses[APP_MAX_BUFFERS])
{
    for (int i = 0; i < APP_MAX_BUFFERS; i++)
        addresses[i] = buffers->held[i].address;
}
