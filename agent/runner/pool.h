/* The read-only buffers on the device, which all lanes share: the tables, and one copy of each
 * input. An input stays after its units, in case the next has the same. */
#pragma once

#include "agent/runner/backend.h"

/* Start from the first three fields. */
struct pool {
    const struct backend *backend;
    const struct manifest *manifest;
    pthread_mutex_t lock;
    struct extent tables[APP_MAX_BUFFERS]; /* at their buffers' places */
    struct pooled_input *inputs;
};

/* Makes the tables: zeroed, or read from `fds`, one for each that has a file. */
bool pool_make_tables(struct pool *pool, struct stream *stream, const struct unit *sizes,
                      const int *fds, struct error *err);
/* After the setup has run, and perhaps swapped them: they are read-only from here on. */
void pool_seal_tables(struct pool *pool, const uint64_t *addresses);

/* Sets the address of each table, and of each input that no kernel may write. `fds` has the inputs'
 * files at their buffers' places. The lane has those inputs until it gives them back. */
bool pool_take(struct pool *pool, struct stream *stream, const struct unit *unit, const int *fds,
               uint64_t *addresses, struct error *err);
void pool_give_back(struct pool *pool, const struct unit *unit);
/* Frees the inputs that no lane has, and that this unit does not need. */
void pool_make_room(struct pool *pool, const struct unit *unit);

bool pool_read_file(const struct pool *pool, struct stream *stream, struct extent to, int fd,
                    struct error *err);
