#include "common/base.h"

#include <jansson.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *or_abort(void *memory)
{
    if (!memory) {
        fputs("out of memory\n", stderr);
        abort();
    }
    return memory;
}

static void *allocate_for_json(size_t size)
{
    return or_abort(malloc(size));
}

void base_start(void)
{
    /* Both become ordinary errors of the call that caused them. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    json_set_alloc_funcs(allocate_for_json, free);
    /* Seeding opens /dev/urandom, which a confined runner can no longer do. */
    json_object_seed(0);
}

void *memory_new(size_t count, size_t size)
{
    return or_abort(calloc(GREATER(count, 1), size));
}

void *memory_resize(void *memory, size_t count, size_t size)
{
    return or_abort(reallocarray(memory, GREATER(count, 1), size));
}

void *memory_grow(void *items, int count, size_t size)
{
    const bool is_full = count >= 8 && (count & (count - 1)) == 0;

    return !items || is_full ? memory_resize(items, GREATER(2 * (size_t)count, 8), size) : items;
}

void *memory_copy(const void *bytes, size_t size)
{
    char *copy = memory_new(size + 1, 1);

    if (size)
        memcpy(copy, bytes, size);
    return copy;
}

char *string_copy(const char *string)
{
    return memory_copy(string, strlen(string));
}
