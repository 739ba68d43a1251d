#include "agent/runner/tables.h"

#include <sodium.h>
#include <stdlib.h>

#define CHUNK_BYTES ((size_t)(4 * MIB))

bool tables_make(struct tables *tables, const struct pool *pool, struct stream *stream,
                 const struct unit *sizes, const int *fds, struct error *err)
{
    const struct app *app = &pool->manifest->app;
    bool ok = true;

    for (int i = 0; ok && i < app->buffer_count; i++) {
        struct extent *table = &tables->held[i];

        if (app->buffers[i].role != ROLE_TABLE)
            continue;
        table->size_bytes = (size_t)unit_buffer_bytes(app, sizes, i);
        ok = pool->backend->allocate(table->size_bytes, &table->address, err) &&
             pool_fill(pool, stream, *table, app->buffers[i].file ? *fds++ : -1, err);
    }
    return ok;
}

static bool add_table(crypto_generichash_state *state, const struct backend *backend,
                      struct stream *stream, struct extent table, struct error *err)
{
    unsigned char *chunk = memory_new(LESSER(table.size_bytes, CHUNK_BYTES), 1);
    bool ok = true;

    for (size_t done = 0; ok && done < table.size_bytes; done += CHUNK_BYTES) {
        const size_t size = LESSER(table.size_bytes - done, CHUNK_BYTES);

        ok = backend->download(stream, chunk, table.address + done, size, err);
        crypto_generichash_update(state, chunk, size);
    }
    free(chunk);
    return ok;
}

bool tables_seal(struct tables *tables, const struct pool *pool, struct stream *stream,
                 const uint64_t *addresses, const unsigned char *change, size_t change_bytes,
                 struct error *err)
{
    const bool has_setup = pool->manifest->app.setup_count > 0;
    /* Other streams will read them, so they must have arrived. */
    bool ok = pool->backend->finish(stream, err);
    crypto_generichash_state state;

    crypto_generichash_init(&state, NULL, 0, sizeof tables->fingerprint);
    crypto_generichash_update(&state, change, change_bytes);
    for (int i = 0; ok && i < APP_MAX_BUFFERS; i++) {
        if (!tables->held[i].address)
            continue;
        tables->held[i].address = addresses[i];
        pool->backend->protect(tables->held[i], true);
        ok = !has_setup || add_table(&state, pool->backend, stream, tables->held[i], err);
    }
    if (has_setup)
        crypto_generichash_final(&state, tables->fingerprint.bytes, sizeof tables->fingerprint);
    return ok;
}

void tables_give_addresses(const struct tables *tables, uint64_t addresses[APP_MAX_BUFFERS])
{
    for (int i = 0; i < APP_MAX_BUFFERS; i++)
        if (tables->held[i].address)
            addresses[i] = tables->held[i].address;
}
