/* The C++ types that a kernel's parameters usually have, read from tokens. This is only for a
 * draft: what it gets wrong, the compiler finds when the app is built.
 *
 * A type is an object with a scalar's "type", or "fields", or neither if it is not understood. It
 * may have "count" (an array's; 0 if that is not a plain number), "pointer" and "const". "odd"
 * means that a buffer's fields could not describe it. */
#pragma once

#include "common/json.h"
#include "workunits/source_tokens.h"

struct source_types {
    const struct tokens *tokens;
    json_t *named; /* the structs, enums and aliases so far, by their last names */
    int depth;
};

/* Reads a declaration without its semicolon, such as "const float *a, b[3] = {}", and adds each
 * name and its type to `declared`. One with no name is called `unnamed`, unless that is NULL. */
void source_types_declare(struct source_types *types, int first, int end, const char *unnamed,
                          json_t *declared);
/* The numbers and pointers in it. */
int64_t source_type_parts(const json_t *type);
