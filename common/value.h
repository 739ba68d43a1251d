/* Numbers: the scalar types of parameters and buffers, and exact conversion to and from text. */
#pragma once

#include "common/text.h"

__extension__ typedef __int128 wide_int;

/* An integer from -2^63 to 2^64 - 1, or an f64. */
struct value {
    bool is_real;
    double real;
    wide_int integer;
};

enum scalar {
    SCALAR_U8,
    SCALAR_U16,
    SCALAR_U32,
    SCALAR_U64,
    SCALAR_I8,
    SCALAR_I16,
    SCALAR_I32,
    SCALAR_I64,
    SCALAR_F32,
    SCALAR_F64,
    SCALAR_BOOL,
};

/* Indexed by enum scalar, and ended by NULL. */
extern const char *const scalar_names[];

size_t scalar_size(enum scalar type);
bool scalar_is_real(enum scalar type);
bool scalar_is_signed_integer(enum scalar type);
struct value scalar_least(enum scalar type);
struct value scalar_greatest(enum scalar type);
struct value scalar_load(enum scalar type, const void *bytes);
/* `value` must have come through value_convert. */
void scalar_store(enum scalar type, struct value value, void *bytes);

struct value value_integer(wide_int integer);
struct value value_real(double real);
bool value_integer_fits(wide_int integer);
double value_as_real(struct value value);
bool value_is_true(struct value value);
/* -1, 0 or 1, exactly, also between an integer and a real; VALUE_UNORDERED with a NaN. */
int value_order(struct value a, struct value b);
#define VALUE_UNORDERED 2

/* From here on, not every integer is an f64: so such a real may already have lost digits. */
#define EXACT_IN_DOUBLE (INT64_C(1) << 53)
/* Fails unless an integer type holds the value exactly, or a real type without overflow. A real
 * must be below EXACT_IN_DOUBLE to become an integer. */
bool value_convert(struct value value, enum scalar type, struct value *converted);
/* The shortest text that reads back as the same value of `type`. */
struct word value_format(struct value value, enum scalar type);
struct word value_show(struct value value);

/* digits * 10^exponent, with no rounding. */
struct decimal {
    wide_int digits;
    int exponent;
};

/* Reads 12, -0.25, 1e12, 1_000_000 or 0xff. */
bool decimal_parse(const char *text, struct decimal *decimal);
/* Fails if that would lose a digit or overflow. */
bool decimal_rescale(struct decimal *decimal, int exponent);
struct word decimal_format(struct decimal decimal);
/* Reads text as a finite value of `type`. An integer is never rounded. */
bool value_parse(const char *text, enum scalar type, struct value *value);
/* Reads a whole number for a flag or a setting called `name`. */
bool value_parse_between(const char *name, const char *text, int64_t least, int64_t greatest,
                         int64_t *number, struct error *err);
