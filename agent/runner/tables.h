/* A bundle's tables on the device. Start from {0}. */
#pragma once

#include "agent/runner/pool.h"

struct tables {
    struct extent held[APP_MAX_BUFFERS]; /* at their buffers' places */
    /* Of all that the setup made; zeros where there is no setup. Another run of it may differ, as
     * when threads fill a list in the order that they come, and a checkpoint then does not fit. */
    struct hash fingerprint;
};

/* Makes them: zeroed, or read from `fds`, one for each that has a file. */
bool tables_make(struct tables *tables, const struct pool *pool, struct stream *stream,
                 const struct unit *sizes, const int *fds, struct error *err);
/* After the setup has run, and perhaps swapped them: they are read-only from here on. `change` is
 * what it did to the module's variables. */
bool tables_seal(struct tables *tables, const struct pool *pool, struct stream *stream,
                 const uint64_t *addresses, const unsigned char *change, size_t change_bytes,
                 struct error *err);
void tables_give_addresses(const struct tables *tables, uint64_t addresses[APP_MAX_BUFFERS]);
