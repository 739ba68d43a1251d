#include "common/arena.h"

#include <stdlib.h>
#include <string.h>

void *arena_new(struct arena *arena, size_t count, size_t size)
{
    if (arena->count == arena->capacity) {
        arena->capacity = 2 * arena->capacity + 16;
        arena->blocks = memory_resize(arena->blocks, arena->capacity, sizeof *arena->blocks);
    }
    return arena->blocks[arena->count++] = memory_new(count, size);
}

char *arena_string(struct arena *arena, const char *string)
{
    const size_t size = strlen(string) + 1;

    return memcpy(arena_new(arena, size, 1), string, size);
}

void arena_free(struct arena *arena)
{
    for (size_t i = 0; i < arena->count; i++)
        free(arena->blocks[i]);
    free(arena->blocks);
    *arena = (struct arena){0};
}
