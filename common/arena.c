#include "common/arena.h"

#include <jansson.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

/* With a block for each item, the sanitizer sees an overrun. */
#ifdef __SANITIZE_ADDRESS__
#define BLOCK_BYTES ((size_t)0)
#else
#define BLOCK_BYTES ((size_t)8000)
#endif

struct arena_block {
    struct arena_block *older;
    alignas(max_align_t) char bytes[];
};

static _Thread_local struct arena *json_arena;

static char *add_block(struct arena *arena, size_t size)
{
    struct arena_block *block = memory_resize(NULL, 1, sizeof *block + size);

    block->older = arena->blocks;
    arena->blocks = block;
    return block->bytes;
}

static void *take(struct arena *arena, size_t size)
{
    if (!BLOCK_BYTES || size > BLOCK_BYTES / 4)
        return add_block(arena, size);
    size = ROUND_UP(size + !size, alignof(max_align_t));
    if (size > arena->spare_bytes) {
        arena->spare = add_block(arena, BLOCK_BYTES);
        arena->spare_bytes = BLOCK_BYTES;
    }
    arena->spare += size;
    arena->spare_bytes -= size;
    return arena->spare - size;
}

void *arena_new(struct arena *arena, size_t count, size_t size)
{
    if (size && count > SIZE_MAX / 2 / size)
        abort();
    return memset(take(arena, count * size), 0, count * size);
}

void *arena_grow(struct arena *arena, void *items, int count, size_t size)
{
    if (!items)
        return take(arena, size);
    if (count & (count - 1))
        return items;
    return memcpy(take(arena, 2 * (size_t)count * size), items, (size_t)count * size);
}

char *arena_string(struct arena *arena, const char *string)
{
    const size_t size = strlen(string) + 1;

    return memcpy(take(arena, size), string, size);
}

void arena_free(struct arena *arena)
{
    for (struct arena_block *block = arena->blocks, *older; block; block = older) {
        older = block->older;
        free(block);
    }
    *arena = (struct arena){0};
}

struct arena *arena_use_for_json(struct arena *arena)
{
    struct arena *before = json_arena;

    json_arena = arena;
    return before;
}

static void *allocate_for_json(size_t size)
{
    return json_arena ? take(json_arena, size) : memory_resize(NULL, 1, size);
}

static void free_for_json(void *memory)
{
    if (!json_arena)
        free(memory);
}

void arena_start_json(void)
{
    json_set_alloc_funcs(allocate_for_json, free_for_json);
}
