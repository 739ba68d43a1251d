/* A lane's own buffers on the device: those that a unit may change. They outlast a unit, so that
 * the next one reuses an allocation of the same size. Start from {pool}. */
#pragma once

#include "agent/runner/pool.h"

struct buffers {
    struct pool *pool;
    struct extent held[APP_MAX_BUFFERS]; /* the address is 0 where there is none */
};

/* Readies them for a unit, and the pool's too, and gives their addresses. `fds` has the inputs'
 * files at their buffers' places. Afterwards the caller calls pool_give_back. */
bool buffers_prepare(struct buffers *buffers, struct stream *stream, const struct unit *unit,
                     const int *fds, uint64_t addresses[APP_MAX_BUFFERS], struct error *err);
