#include "common/value.h"

#include <ctype.h>
#include <errno.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "buffers are little-endian");

/* 10^36: a decimal's digits stay below it, so that sums of a few cannot overflow. */
#define DIGITS_LIMIT ((wide_int)1000000000000000000 * 1000000000000000000)
#define NUMBER_MAX_CHARACTERS 127

const char *const scalar_names[] = {"u8",  "u16", "u32", "u64", "i8",   "i16",
                                    "i32", "i64", "f32", "f64", "bool", NULL};

size_t scalar_size(enum scalar type)
{
    static const size_t sizes[] = {1, 2, 4, 8, 1, 2, 4, 8, 4, 8, 1};

    return sizes[type];
}

bool scalar_is_real(enum scalar type)
{
    return type == SCALAR_F32 || type == SCALAR_F64;
}

bool scalar_is_signed_integer(enum scalar type)
{
    return type >= SCALAR_I8 && type <= SCALAR_I64;
}

struct value scalar_greatest(enum scalar type)
{
    if (scalar_is_real(type))
        return value_real(type == SCALAR_F32 ? FLT_MAX : DBL_MAX);
    if (type == SCALAR_BOOL)
        return value_integer(1);
    return value_integer(((wide_int)1 << (8 * scalar_size(type) - scalar_is_signed_integer(type))) -
                         1);
}

struct value scalar_least(enum scalar type)
{
    if (scalar_is_real(type))
        return value_real(-scalar_greatest(type).real);
    return value_integer(scalar_is_signed_integer(type) ? -scalar_greatest(type).integer - 1 : 0);
}

struct value scalar_load(enum scalar type, const void *bytes)
{
    union {
        uint64_t bits;
        float f32;
        double f64;
    } raw = {0};

    memcpy(&raw, bytes, scalar_size(type));
    if (scalar_is_real(type))
        return value_real(type == SCALAR_F32 ? raw.f32 : raw.f64);
    if (scalar_is_signed_integer(type) && raw.bits > scalar_greatest(type).integer)
        return value_integer(raw.bits - ((wide_int)1 << 8 * scalar_size(type)));
    return value_integer(raw.bits);
}

void scalar_store(enum scalar type, struct value value, void *bytes)
{
    if (type == SCALAR_F32)
        memcpy(bytes, &(float){(float)value.real}, sizeof(float));
    else if (type == SCALAR_F64)
        memcpy(bytes, &value.real, sizeof(double));
    else
        memcpy(bytes, &value.integer, scalar_size(type));
}

struct value value_integer(wide_int integer)
{
    return (struct value){.integer = integer};
}

struct value value_real(double real)
{
    return (struct value){.is_real = true, .real = real};
}

bool value_integer_fits(wide_int integer)
{
    return integer >= INT64_MIN && integer <= UINT64_MAX;
}

double value_as_real(struct value value)
{
    return value.is_real ? value.real : (double)value.integer;
}

bool value_is_true(struct value value)
{
    return value.is_real ? value.real != 0 : value.integer != 0;
}

int value_order(struct value a, struct value b)
{
    if (!a.is_real && !b.is_real)
        return (a.integer > b.integer) - (a.integer < b.integer);
    /* A long double holds every 64-bit integer and every f64. */
    _Static_assert(LDBL_MANT_DIG >= 64, "comparisons must be exact");
    const long double x = a.is_real ? a.real : (long double)a.integer;
    const long double y = b.is_real ? b.real : (long double)b.integer;

    return x < y ? -1 : x > y ? 1 : x == y ? 0 : VALUE_UNORDERED;
}

bool value_convert(struct value value, enum scalar type, struct value *converted)
{
    if (scalar_is_real(type)) {
        const double real = value_as_real(value);

        *converted = value_real(type == SCALAR_F32 ? (float)real : real);
        return isfinite(converted->real) || !isfinite(real);
    }
    if (value.is_real &&
        (value.real != floor(value.real) || fabs(value.real) >= (double)EXACT_IN_DOUBLE))
        return false;
    if (value_order(value, scalar_least(type)) < 0 || value_order(value, scalar_greatest(type)) > 0)
        return false;
    *converted = value.is_real ? value_integer((wide_int)value.real) : value;
    return true;
}

static struct word format_integer(wide_int integer)
{
    const uint64_t split = 1000000000000000000;
    const wide_int size = integer < 0 ? -integer : integer;
    const uint64_t high = (uint64_t)(size / split), low = (uint64_t)(size % split);
    const char *sign = integer < 0 ? "-" : "";

    if (high)
        return word_printf("%s%" PRIu64 "%018" PRIu64, sign, high, low);
    return word_printf("%s%" PRIu64, sign, low);
}

static double read_real(const char *text, enum scalar type, char **end)
{
    return type == SCALAR_F32 ? strtof(text, end) : strtod(text, end);
}

struct word value_format(struct value value, enum scalar type)
{
    struct word word;
    int digits = type == SCALAR_F32 ? FLT_DIG : DBL_DIG;

    if (!value.is_real)
        return format_integer(value.integer);
    if (!isfinite(value.real))
        return word_printf("%s", isnan(value.real) ? "NaN"
                                 : value.real > 0  ? "Infinity"
                                                   : "-Infinity");
    do
        word = word_printf("%.*g", digits++, value.real);
    while (digits <= DBL_DECIMAL_DIG && read_real(word.text, type, NULL) != value.real);
    return word;
}

struct word value_show(struct value value)
{
    return value_format(value, SCALAR_F64);
}

/* Drops surrounding spaces, and underscores between digits. */
static bool tidy_number(const char *text, char tidy[NUMBER_MAX_CHARACTERS + 1])
{
    size_t size = 0;

    for (text += strspn(text, " \t"); *text && !isspace((unsigned char)*text); text++) {
        if (*text == '_' && size && isxdigit((unsigned char)tidy[size - 1]) &&
            isxdigit((unsigned char)text[1]))
            continue;
        if (size == NUMBER_MAX_CHARACTERS)
            return false;
        tidy[size++] = *text;
    }
    tidy[size] = '\0';
    return size > 0 && !text[strspn(text, " \t\r\n")];
}

static bool parse_hexadecimal(const char *digits, struct decimal *decimal)
{
    const size_t size = strspn(digits, "0123456789abcdefABCDEF");

    decimal->digits = strtoull(digits, NULL, 16);
    return size > 0 && size <= 16 && !digits[size];
}

static bool parse_unsigned(const char *at, struct decimal *decimal)
{
    bool after_point = false, any = false;
    char *end;

    for (; isdigit((unsigned char)*at) || (*at == '.' && !after_point); at++) {
        if (*at == '.') {
            after_point = true;
            continue;
        }
        decimal->digits = decimal->digits * 10 + (*at - '0');
        decimal->exponent -= after_point;
        any = true;
        if (decimal->digits >= DIGITS_LIMIT)
            return false;
    }
    if (*at != 'e' && *at != 'E')
        return any && !*at;
    const long exponent = strtol(at + 1, &end, 10);
    if (end == at + 1 || *end || exponent < -999 || exponent > 999)
        return false;
    decimal->exponent += (int)exponent;
    return any;
}

bool decimal_parse(const char *text, struct decimal *decimal)
{
    char tidy[NUMBER_MAX_CHARACTERS + 1] = "";

    *decimal = (struct decimal){0};
    if (!tidy_number(text, tidy))
        return false;
    const char *at = tidy + (tidy[0] == '-' || tidy[0] == '+');
    const bool ok = strncasecmp(at, "0x", 2) == 0 ? parse_hexadecimal(at + 2, decimal)
                                                  : parse_unsigned(at, decimal);
    if (tidy[0] == '-')
        decimal->digits = -decimal->digits;
    return ok;
}

bool decimal_rescale(struct decimal *decimal, int exponent)
{
    for (; decimal->exponent < exponent; decimal->exponent++) {
        if (decimal->digits % 10)
            return false;
        decimal->digits /= 10;
    }
    for (; decimal->exponent > exponent; decimal->exponent--) {
        decimal->digits *= 10;
        if (decimal->digits >= DIGITS_LIMIT || decimal->digits <= -DIGITS_LIMIT)
            return false;
    }
    return true;
}

struct word decimal_format(struct decimal decimal)
{
    struct decimal whole = decimal;

    if (decimal_rescale(&whole, 0))
        return format_integer(whole.digits);
    const char *sign = decimal.digits < 0 ? "-" : "";
    const struct word digits =
        format_integer(decimal.digits < 0 ? -decimal.digits : decimal.digits);
    const int before_point = (int)strlen(digits.text) + decimal.exponent;
    if (decimal.exponent > 0 || before_point < -4)
        return word_printf("%s%se%d", sign, digits.text, decimal.exponent);
    if (before_point > 0)
        return word_printf("%s%.*s.%s", sign, before_point, digits.text,
                           digits.text + before_point);
    return word_printf("%s0.%.*s%s", sign, -before_point, "0000", digits.text);
}

bool value_parse(const char *text, enum scalar type, struct value *value)
{
    char tidy[NUMBER_MAX_CHARACTERS + 1], *end;
    struct decimal decimal;

    if (!tidy_number(text, tidy))
        return false;
    if (type == SCALAR_BOOL && (strcasecmp(tidy, "true") == 0 || strcasecmp(tidy, "false") == 0)) {
        *value = value_integer(strcasecmp(tidy, "true") == 0);
        return true;
    }
    if (scalar_is_real(type)) {
        errno = 0;
        *value = value_real(read_real(tidy, type, &end));
        return !*end && isfinite(value->real) && !(errno == ERANGE && value->real == 0);
    }
    return decimal_parse(tidy, &decimal) && decimal_rescale(&decimal, 0) &&
           value_integer_fits(decimal.digits) &&
           value_convert(value_integer(decimal.digits), type, value);
}

bool value_parse_between(const char *name, const char *text, int64_t least, int64_t greatest,
                         int64_t *number, struct error *err)
{
    struct value value;

    if (!value_parse(text, SCALAR_I64, &value) || value.integer < least || value.integer > greatest)
        return error_set(err, ERR_INVALID,
                         "%s is \"%.60s\", but takes a whole number from %" PRId64 " to %" PRId64,
                         name, text, least, greatest);
    *number = (int64_t)value.integer;
    return true;
}
