/* The header of NumPy's .npy files, which the raw elements follow. */
#pragma once

#include "common/unit.h"

#define NPY_MAGIC "\x93NUMPY"
#define NPY_PREAMBLE_BYTES 12 /* that, the version, and at most 4 for the length */
#define NPY_MAX_HEADER_BYTES MIB
#define NPY_MAX_DIMENSIONS 32

struct npy_shape {
    int64_t lengths[NPY_MAX_DIMENSIONS];
    int count;
};

/* Some bytes of each element in the file, and where they go in the buffer's. */
struct npy_move {
    size_t from, to, size_bytes;
};

/* How a file holds a buffer's elements. The holder frees `moves`. */
struct npy_layout {
    struct npy_shape shape; /* in the buffer's elements */
    int64_t header_bytes, element_count;
    size_t element_bytes; /* in the file, where records may have no padding */
    struct npy_move *moves;
    int move_count;
};

/* `start` is the file's first bytes: all of them, or NPY_MAX_HEADER_BYTES. Fails, saying why,
 * unless the file holds such elements, in C's order. */
bool npy_read_header(const char *start, int64_t file_bytes, const struct field *element,
                     struct npy_layout *layout, struct error *err);
void npy_add_header(struct text *header, const struct field *element,
                    const struct npy_shape *shape);
/* The shape of a unit's buffer, given that it has `count` elements. */
bool npy_shape_of_buffer(const struct buffer *buffer, const struct unit *unit, int64_t count,
                         struct npy_shape *shape, struct error *err);
/* As "(3, 4)". */
void npy_add_shape(struct text *text, const struct npy_shape *shape);
