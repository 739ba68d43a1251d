#include "agent/runner/pool.h"

#include <stdlib.h>

#include "common/file.h"

#define CHUNK_BYTES ((size_t)(4 * MIB))

struct pooled_input {
    struct pooled_input *next;
    struct extent memory;
    struct hash content;
    int users;
};

bool pool_fill(const struct pool *pool, struct stream *stream, struct extent to, int fd,
               struct error *err)
{
    if (fd < 0)
        return to.size_bytes == 0 ||
               pool->backend->set_bytes(stream, to.address, 0, to.size_bytes, err);
    char *chunk = memory_new(LESSER(to.size_bytes, CHUNK_BYTES), 1);
    bool ok = true;

    for (size_t done = 0; ok && done < to.size_bytes; done += CHUNK_BYTES) {
        const size_t size = LESSER(to.size_bytes - done, CHUNK_BYTES);

        ok = (file_read_at(fd, chunk, size, (int64_t)done) ||
              error_errno(err, "cannot read the file of an input or a table")) &&
             pool->backend->upload(stream, to.address + done, chunk, size, err);
    }
    free(chunk);
    return ok;
}

static bool is_shared_input(const struct pool *pool, int buffer)
{
    return pool->manifest->app.buffers[buffer].role == ROLE_INPUT &&
           !(pool->manifest->writable >> buffer & 1);
}

static struct pooled_input *find(const struct pool *pool, const struct hash *content)
{
    struct pooled_input *input = pool->inputs;

    while (input && !hash_equal(&input->content, content))
        input = input->next;
    return input;
}

static bool is_spare(const struct pool *pool, const struct pooled_input *input,
                     const struct unit *unit)
{
    for (int i = 0; i < pool->manifest->app.buffer_count; i++)
        if (is_shared_input(pool, i) && hash_equal(&input->content, &unit->inputs[i].sha256))
            return false;
    return input->users == 0;
}

static void release_spares(struct pool *pool, const struct unit *unit)
{
    for (struct pooled_input **place = &pool->inputs, *input; (input = *place);) {
        if (!is_spare(pool, input, unit)) {
            place = &input->next;
            continue;
        }
        *place = input->next;
        pool->backend->release(input->memory);
        free(input);
    }
}

void pool_make_room(struct pool *pool, const struct unit *unit)
{
    pthread_mutex_lock(&pool->lock);
    release_spares(pool, unit);
    pthread_mutex_unlock(&pool->lock);
}

/* Freeing a GPU's memory waits for every stream, so a spare of the right size is used again. */
static bool find_memory(struct pool *pool, const struct unit *unit, size_t size_bytes,
                        struct pooled_input **found, struct error *err)
{
    for (*found = pool->inputs; *found; *found = (*found)->next)
        if ((*found)->memory.size_bytes == size_bytes && is_spare(pool, *found, unit))
            return true;
    release_spares(pool, unit);
    *found = memory_new(1, sizeof **found);
    **found = (struct pooled_input){pool->inputs, .memory.size_bytes = size_bytes};
    pool->inputs = *found;
    return pool->backend->allocate(size_bytes, &(*found)->memory.address, err);
}

static bool take_input(struct pool *pool, struct stream *stream, const struct unit *unit,
                       const struct file_ref *file, int fd, uint64_t *address, struct error *err)
{
    struct pooled_input *input = find(pool, &file->sha256);

    if (!input) {
        if (!find_memory(pool, unit, (size_t)file->size_bytes, &input, err))
            return false;
        pool->backend->protect(input->memory, false);
        input->content = (struct hash){0};
        /* Other streams will read it, so it must have arrived. */
        if (!pool_fill(pool, stream, input->memory, fd, err) || !pool->backend->finish(stream, err))
            return false;
        pool->backend->protect(input->memory, true);
        input->content = file->sha256;
    }
    input->users++;
    *address = input->memory.address;
    return true;
}

bool pool_take(struct pool *pool, struct stream *stream, const struct unit *unit, const int *fds,
               uint64_t *addresses, struct error *err)
{
    bool ok = true;

    pthread_mutex_lock(&pool->lock);
    for (int i = 0; ok && i < pool->manifest->app.buffer_count; i++)
        if (is_shared_input(pool, i))
            ok = take_input(pool, stream, unit, &unit->inputs[i], fds[i], &addresses[i], err);
    pthread_mutex_unlock(&pool->lock);
    return ok;
}

void pool_give_back(struct pool *pool, const struct unit *unit)
{
    pthread_mutex_lock(&pool->lock);
    for (int i = 0; i < pool->manifest->app.buffer_count; i++)
        if (is_shared_input(pool, i))
            find(pool, &unit->inputs[i].sha256)->users--;
    pthread_mutex_unlock(&pool->lock);
}
