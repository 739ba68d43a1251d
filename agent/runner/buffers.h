/* The buffers on the device. They outlast a unit, so that the next one reuses an allocation of the
 * same size, and an input with the same content. Start from the first three fields. */
#pragma once

#include "agent/runner/backend.h"

struct buffers {
    const struct backend *backend;
    const struct app *app;
    uint64_t
        writable; /* the manifest's: a kernel may have changed such an input, so it is not reused */
    struct allocation {
        uint64_t address; /* 0 if there is none */
        size_t size_bytes;
        struct hash content; /* of an input */
    } held[APP_MAX_BUFFERS];
};

/* Makes the tables: zeroed, or read from `fds`, one for each that has a file. */
bool buffers_make_tables(struct buffers *buffers, const struct unit *sizes, const int *fds,
                         struct error *err);
/* After the setup has run, and perhaps swapped them: they are read-only from here on. */
void buffers_seal_tables(struct buffers *buffers, const uint64_t *addresses);
/* Readies all the other buffers for a unit, with one of `fds` for each input. */
bool buffers_prepare(struct buffers *buffers, const struct unit *unit, const int *fds,
                     struct error *err);
void buffers_addresses(const struct buffers *buffers, uint64_t addresses[APP_MAX_BUFFERS]);
