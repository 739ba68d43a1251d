/* Memory for a tree of small things that are freed together. Start from {0}. */
#pragma once

#include "common/base.h"

struct arena {
    void **blocks;
    size_t count, capacity;
};

void *arena_new(struct arena *arena, size_t count, size_t size) __attribute__((returns_nonnull));
char *arena_string(struct arena *arena, const char *string) __attribute__((returns_nonnull));
void arena_free(struct arena *arena);
