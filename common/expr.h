/* The expressions of app.json. Names are resolved when one is parsed, so evaluating it needs only
 * the values. Integers are exact from -2^63 to 2^64 - 1, and leaving that range is an error. */
#pragma once

#include "common/record.h"

#define EXPR_MAX_CHARACTERS 1024
#define EXPR_MAX_DEPTH 32

enum expr_op {
    OP_NUMBER,
    OP_SLOT,   /* a parameter, a loop index or a `let` */
    OP_LENGTH, /* of a buffer */
    OP_READ,   /* a scalar of a buffer, at the byte offset a */
    OP_INDEX,  /* a, checked to be below b */
    OP_AND,
    OP_OR,
    OP_CHOOSE,
    OP_NOT,
    OP_ABS,
    OP_FLOOR,
    OP_CEIL,
    OP_ROUND,
    OP_SQRT,
    OP_NEGATE,
    OP_ADD,
    OP_SUBTRACT,
    OP_MULTIPLY,
    OP_DIVIDE,
    OP_FLOOR_DIVIDE,
    OP_CEIL_DIVIDE,
    OP_REMAINDER,
    OP_MIN,
    OP_MAX,
    OP_EQUAL,
    OP_UNEQUAL,
    OP_LESS,
    OP_AT_MOST,
    OP_GREATER,
    OP_AT_LEAST,
};

struct expr {
    enum expr_op op;
    const struct expr *a, *b, *c;
    struct value number;
    int index; /* the slot or the buffer */
    enum scalar type;
    const char *source; /* set at the root */
};

struct expr_name {
    const char *name;
    int index;                   /* the slot or the buffer */
    const struct field *element; /* set for a buffer */
};

/* What an expression may name. */
struct expr_scope {
    const struct expr_name *names;
    int name_count;
    bool may_read_buffers;
    struct arena *arena; /* owns what is parsed */
};

/* Takes a JSON number, or a string that holds an expression. */
bool expr_parse(const json_t *json, const struct expr_scope *scope, const struct expr **expr,
                struct error *err);
/* A bit for each buffer to which it applies `op`: OP_LENGTH or OP_READ. `expr` may be NULL. */
uint64_t expr_buffers(const struct expr *expr, enum expr_op op);
const struct expr_name *expr_find_name(const struct expr_scope *scope, const char *name);
/* Whether a parameter, buffer or `let` may be called this. */
bool expr_check_new_name(const struct expr_scope *scope, const char *name, struct error *err);

struct expr_values {
    const struct value *slots;
    const int64_t *counts; /* each buffer's elements */
    bool (*read)(void *context, int buffer, int64_t offset, void *bytes, size_t size,
                 struct error *err);
    void *context;
    /* Takes the place of `counts` in a run, which alone knows some of them. Otherwise NULL. */
    bool (*count)(void *context, int buffer, int64_t *count, struct error *err);
};

bool expr_count(const struct expr_values *values, int buffer, int64_t *count, struct error *err);

/* Arithmetic that fails gives ERR_UNIT, and the message quotes the expression. */
bool expr_evaluate(const struct expr *expr, const struct expr_values *values, struct value *result,
                   struct error *err);
/* For a whole number within bounds, which the message calls `what`. */
bool expr_evaluate_between(const struct expr *expr, const struct expr_values *values,
                           const char *what, wide_int least, wide_int greatest, wide_int *result,
                           struct error *err);
