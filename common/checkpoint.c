#include "common/checkpoint.h"

uint64_t checkpoint_buffers(const struct manifest *manifest)
{
    uint64_t buffers = 0;

    for (int i = 0; i < manifest->app.buffer_count; i++) {
        const enum role role = manifest->app.buffers[i].role;

        if (role == ROLE_INPUT ? manifest->writable >> i & 1 : role != ROLE_TABLE)
            buffers |= UINT64_C(1) << i;
    }
    return buffers;
}

int64_t checkpoint_buffer_bytes(const struct app *app, const struct unit *unit, uint64_t buffers)
{
    int64_t size_bytes = 0;

    for (int i = 0; i < app->buffer_count; i++)
        if (buffers >> i & 1)
            size_bytes += ROUND_UP(unit_buffer_bytes(app, unit, i), CHECKPOINT_PART_ALIGNMENT);
    return size_bytes;
}

int64_t checkpoint_half_bytes(const struct manifest *manifest, const struct unit *unit,
                              int64_t variable_bytes)
{
    const int64_t size_bytes =
        CHECKPOINT_PLACE_BYTES + variable_bytes +
        checkpoint_buffer_bytes(&manifest->app, unit, checkpoint_buffers(manifest));

    return ROUND_UP(size_bytes, STORE_ALIGNMENT);
}

int64_t store_half_offset(const struct store *store, int half)
{
    return STORE_ALIGNMENT + half * store->half_bytes;
}

int store_latest_half(const struct store *store, const struct store_header *header)
{
    const int half = header->marks[1].sequence > header->marks[0].sequence;
    const struct checkpoint_mark *mark = &header->marks[half];

    return mark->sequence > 0 && mark->size_bytes >= CHECKPOINT_PLACE_BYTES &&
                   mark->size_bytes <= store->half_bytes
               ? half
               : -1;
}
