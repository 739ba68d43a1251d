/* A sink that finds the size and hash of what passes. */
#pragma once

#include "common/hash.h"

struct measure {
    struct hasher hasher;
    int64_t size_bytes;
};

static inline void measure_start(struct measure *measure)
{
    measure->size_bytes = 0;
    hasher_start(&measure->hasher);
}

static inline bool measure_add(void *context, const char *bytes, size_t size, struct error *err)
{
    struct measure *measure = context;

    (void)err;
    hasher_add(&measure->hasher, bytes, size);
    measure->size_bytes += (int64_t)size;
    return true;
}

static inline struct file_ref measure_finish(struct measure *measure)
{
    return (struct file_ref){hasher_finish(&measure->hasher), measure->size_bytes};
}
