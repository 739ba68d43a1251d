/* What every file needs: the version, sizes, and allocation. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LULL_VERSION "0.2.0"

#define KIB INT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))
#define ROUND_UP(size, unit) (((size) + (unit)-1) / (unit) * (unit))
#define PRINTF_LIKE(at) __attribute__((format(printf, at, (at) + 1)))

/* Call first in main: ignores SIGPIPE and SIGXFSZ, and sets Jansson up. */
void base_start(void);

/* These abort when memory runs out. Every input is bounded before it is allocated, and every
 * program survives being killed, so there is nothing better to do. New memory is zeroed. */
void *memory_new(size_t count, size_t size) __attribute__((returns_nonnull));
void *memory_resize(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));
/* Makes room for one more item in a list that has `count`, and that only this has allocated. */
void *memory_grow(void *items, int count, size_t size) __attribute__((returns_nonnull));
void *memory_copy(const void *bytes, size_t size) __attribute__((returns_nonnull));
char *string_copy(const char *string) __attribute__((returns_nonnull));

/* Places a file's bytes, and a final NUL, in the program as `const char name[]`. */
#define EMBED_FILE(name, path)                                                                     \
    __asm__(".pushsection .rodata\n" #name ":\n.incbin \"" path "\"\n.byte 0\n.popsection");       \
    extern const char name[] /* NOLINT(bugprone-macro-parentheses) */
