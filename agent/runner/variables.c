#include "agent/runner/variables.h"

#include <stdlib.h>

#include "common/checkpoint.h"

static size_t room_for(const struct extent *variable)
{
    return ROUND_UP(variable->size_bytes, (size_t)CHECKPOINT_PART_ALIGNMENT);
}

static void toggle(unsigned char *bytes, const unsigned char *change, size_t size)
{
    for (size_t i = 0; i < size; i++)
        bytes[i] ^= change[i];
}

static bool download(const struct variables *variables, unsigned char *bytes, struct error *err)
{
    for (const struct extent *at = variables->list; at < variables->list + variables->count; at++) {
        if (!variables->backend->download(variables->stream, bytes, at->address, at->size_bytes,
                                          err))
            return false;
        bytes += room_for(at);
    }
    return true;
}

static bool upload(const struct variables *variables, const unsigned char *bytes, struct error *err)
{
    for (const struct extent *at = variables->list; at < variables->list + variables->count; at++) {
        if (!variables->backend->upload(variables->stream, at->address, bytes, at->size_bytes, err))
            return false;
        bytes += room_for(at);
    }
    return true;
}

bool variables_open(struct variables *variables, const struct backend *backend,
                    struct stream *stream, struct error *err)
{
    *variables = (struct variables){backend, .stream = stream};
    if (!backend->attach(stream, &variables->list, &variables->count, err))
        return false;
    for (int i = 0; i < variables->count; i++)
        variables->size_bytes += room_for(&variables->list[i]);
    variables->first_values = memory_new(variables->size_bytes, 1);
    return download(variables, variables->first_values, err);
}

void variables_rebase(struct variables *variables, const unsigned char *change)
{
    toggle(variables->first_values, change, variables->size_bytes);
}

bool variables_read_change(const struct variables *variables, unsigned char *change,
                           struct error *err)
{
    if (!download(variables, change, err))
        return false;
    toggle(change, variables->first_values, variables->size_bytes);
    return true;
}

int64_t variables_find_word(const struct variables *variables, uint64_t address)
{
    size_t before_bytes = 0;

    for (const struct extent *at = variables->list; at < variables->list + variables->count; at++) {
        if (at->size_bytes >= sizeof address &&
            address - at->address <= at->size_bytes - sizeof address)
            return (int64_t)(before_bytes + (address - at->address));
        before_bytes += room_for(at);
    }
    return -1;
}

bool variables_write(const struct variables *variables, const unsigned char *change,
                     struct error *err)
{
    if (!change)
        return upload(variables, variables->first_values, err);
    unsigned char *bytes = memory_copy(variables->first_values, variables->size_bytes);
    toggle(bytes, change, variables->size_bytes);
    const bool ok = upload(variables, bytes, err);
    free(bytes);
    return ok;
}
