/* The layout of one element of a buffer: a scalar, or fields in C layout. */
#pragma once

#include "common/arena.h"
#include "common/json.h"

#define RECORD_MAX_BYTES (64 * KIB)
#define RECORD_MAX_FIELDS 128
#define RECORD_MAX_DEPTH 8

struct tolerance {
    bool given;
    double relative, absolute;
};

struct field {
    const char *name;
    enum scalar type; /* where there are no members */
    struct field *members;
    int member_count;
    bool is_array;
    int64_t count;     /* 1 unless it is an array */
    size_t offset;     /* within the record that holds it */
    size_t size_bytes; /* of one element, with its padding */
    size_t alignment;
    struct tolerance tolerance;
    bool is_plain; /* no padding and no tolerance: equal bytes, and only those, agree */
};

/* Reads the "type" or "fields", "rtol" and "atol" of a buffer. */
bool record_read(const json_t *json, const char *name, struct arena *arena, struct field *element,
                 struct error *err);
const struct field *record_member(const struct field *record, const char *name);
/* A scalar gives a number; a record gives an object, with lists for its arrays. */
json_t *record_to_json(const struct field *element, const unsigned char *bytes);

/* Visits each scalar in order, with a path such as "peak.at[2]". */
typedef void record_visitor(void *context, const char *path, enum scalar type, size_t offset);
void record_each_scalar(const struct field *element, record_visitor *visit, void *context);
