/* One copy on the device of each read-only input, which all lanes share. An input stays after its
 * units, in case the next has the same. */
#pragma once

#include "agent/runner/backend.h"

/* Start from the first three fields. */
struct pool {
    const struct backend *backend;
    const struct manifest *manifest;
    pthread_mutex_t lock;
    struct pooled_input *inputs;
};

/* Sets the address of each input that no kernel may write. `fds` has the inputs'
 * files at their buffers' places. The lane has those inputs until it gives them back. */
bool pool_take(struct pool *pool, struct stream *stream, const struct unit *unit, const int *fds,
               uint64_t *addresses, struct error *err);
void pool_give_back(struct pool *pool, const struct unit *unit);
/* Frees the inputs that no lane has, and that this unit does not need. */
void pool_make_room(struct pool *pool, const struct unit *unit);

/* From a file, or with zeros if `fd` is -1. */
bool pool_fill(const struct pool *pool, struct stream *stream, struct extent to, int fd,
               struct error *err);
