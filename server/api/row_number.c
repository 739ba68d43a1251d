#include "server/api/row_number.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "common/json.h"

#define MOST_SCALE 32 /* 5^32 times a significand of 53 bits is below 2^128 */

__extension__ typedef unsigned __int128 wide;

/* `count` digits, of which the first stands for that many times 10^exponent. */
struct digits {
    uint64_t number;
    int count, exponent;
};

static wide power_of_five(int exponent)
{
    wide power = 1;

    for (wide square = 5; exponent; exponent /= 2, square *= square)
        if (exponent % 2)
            power *= square;
    return power;
}

enum fit {
    FIT_EXACT, /* the digits read back as the same real */
    FIT_SHORT, /* they do not */
    FIT_UNKNOWN,
};

/* Rounds significand * 2^twos * 10^scale to a whole number, in exact arithmetic. In the units of
 * `scaled`, the next real is 5^scale away. */
static enum fit round_scaled(uint64_t significand, int twos, int scale, uint64_t *number)
{
    const int shift = -twos - scale;

    if (scale < 0 || scale > MOST_SCALE || shift > 126)
        return FIT_UNKNOWN;
    const wide gap = power_of_five(scale), scaled = gap * significand;
    if (shift <= 0) {
        *number = (uint64_t)(scaled << -shift);
        return FIT_EXACT;
    }
    const wide one = (wide)1 << shift, rest = scaled & (one - 1);
    const bool rounds_up = 2 * rest > one || (2 * rest == one && (scaled >> shift & 1));
    const wide twice_error = 2 * (rounds_up ? one - rest : rest);
    /* Below a power of two the gap is half as wide. And an f32 must also come back by way of an
     * f64, so it may not lie on the very edge. */
    const wide safe_gap = significand & (significand - 1) ? gap - (gap >> 20) : gap / 4;

    *number = (uint64_t)(scaled >> shift) + rounds_up;
    return twice_error > gap                        ? FIT_SHORT
           : twice_error < safe_gap || !twice_error ? FIT_EXACT
                                                    : FIT_UNKNOWN;
}

/* Fails for a real that is very large or small, or hard to decide. `size` is above 0. */
static bool find_digits(double size, enum scalar type, struct digits *digits)
{
    const int bits = type == SCALAR_F32 ? FLT_MANT_DIG : DBL_MANT_DIG;
    int twos;
    const uint64_t significand = (uint64_t)(frexp(size, &twos) * (double)(UINT64_C(1) << bits));
    enum fit fit = FIT_SHORT;

    digits->exponent = (int)floor(log10(size));
    digits->count = (type == SCALAR_F32 ? FLT_DIG : DBL_DIG) - 1;
    while (fit == FIT_SHORT && ++digits->count <= DBL_DECIMAL_DIG)
        fit = round_scaled(significand, twos - bits, digits->count - 1 - digits->exponent,
                           &digits->number);
    if (fit != FIT_EXACT)
        return false;
    /* Beside a power of ten the logarithm may be one out. */
    const uint64_t least = (uint64_t)power_of_five(digits->count - 1) << (digits->count - 1);
    return digits->number > least && digits->number < 10 * least;
}

/* As printf's %g does with that precision. Returns whether the text looks like an integer. */
static bool add_digits(struct text *out, struct digits digits, int precision)
{
    const int exponent = digits.exponent;
    const bool has_exponent = exponent < -4 || exponent >= precision;
    const int whole = has_exponent ? 1 : GREATER(exponent + 1, 0);
    char text[DBL_DECIMAL_DIG];

    memset(text, '0', sizeof text);
    for (int i = digits.count - 1; i >= 0; i--, digits.number /= 10)
        text[i] = (char)('0' + digits.number % 10);
    while (digits.count > whole && text[digits.count - 1] == '0')
        digits.count--;
    text_add(out, whole ? text : "0.000", (size_t)(whole ? whole : 1 - exponent));
    if (digits.count > whole) {
        text_add(out, ".", whole > 0);
        text_add(out, text + whole, (size_t)(digits.count - whole));
    }
    if (has_exponent) {
        text_add(out, exponent < 0 ? "e-0" : "e+0", exponent > -10 && exponent < 10 ? 3 : 2);
        text_add_integer(out, exponent < 0 ? -exponent : exponent);
    }
    return !has_exponent && digits.count <= whole;
}

static void add_integer(struct text *out, wide_int integer)
{
    if (integer <= INT64_MAX) {
        text_add_integer(out, (int64_t)integer);
        return;
    }
    text_add_integer(out, (int64_t)((uint64_t)integer / 10));
    text_add_integer(out, (int64_t)((uint64_t)integer % 10));
}

static bool add_real(struct text *out, double real, enum scalar type, bool is_json)
{
    struct digits digits = {0, 1, 0};

    if (!isfinite(real) || (real != 0 && !find_digits(fabs(real), type, &digits)))
        return false;
    text_add(out, "-", signbit(real) != 0);
    if (add_digits(out, digits, is_json ? GREATER(digits.count, DBL_DIG) : digits.count) && is_json)
        text_add_string(out, ".0");
    return true;
}

void number_add_plain(struct text *out, struct value value, enum scalar type)
{
    if (!value.is_real)
        add_integer(out, value.integer);
    else if (!add_real(out, value.real, type, false))
        text_add_string(out, value_format(value, type).text);
}

void number_add_json(struct text *out, struct value value, enum scalar type)
{
    if (type == SCALAR_BOOL) {
        text_add_string(out, value_is_true(value) ? "true" : "false");
    } else if (!value.is_real) {
        const bool is_quoted = value.integer < -EXACT_IN_DOUBLE || value.integer > EXACT_IN_DOUBLE;

        text_add(out, "\"", is_quoted);
        add_integer(out, value.integer);
        text_add(out, "\"", is_quoted);
    } else if (!add_real(out, value.real, type, true)) {
        json_t *json = json_from_value(value, type);

        json_add_text(out, json);
        json_decref(json);
    }
}
