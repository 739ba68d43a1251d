/* Memory for a tree of small things that are freed together. Start from {0}. */
#pragma once

#include "common/base.h"

struct arena {
    struct arena_block *blocks;
    char *spare;
    size_t spare_bytes;
};

/* Zeroed. */
void *arena_new(struct arena *arena, size_t count, size_t size) __attribute__((returns_nonnull));
/* As memory_grow. */
void *arena_grow(struct arena *arena, void *items, int count, size_t size)
    __attribute__((returns_nonnull));
char *arena_string(struct arena *arena, const char *string) __attribute__((returns_nonnull));
void arena_free(struct arena *arena);

/* From now on, this thread's JSON values come from the arena, or with NULL from the heap. Returns
 * what to go back to. That is far cheaper for a document that is made, read and dropped whole.
 * Such a document is never changed or released outside its arena, nor any other inside it. */
struct arena *arena_use_for_json(struct arena *arena);
/* Called by base_start. */
void arena_start_json(void);
