#include "common/compare.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Of the largest value that differs. Sums in single precision are seldom out by more. */
#define NEAR_RELATIVE 1e-3
/* What is left where large terms should cancel. */
#define NEAR_ABSOLUTE 1e-12
#define NEAR_TOLERANCES 100
/* Past this, the values are presumably close to zero, where only an absolute tolerance helps. */
#define MOST_SUGGESTED_RELATIVE 1e-2

/* The way down to a value, kept on the stack and turned into text only on a difference. */
struct place {
    const struct place *outer;
    const char *name;
    int64_t index; /* or -1 */
};

static void add_place(struct text *text, const struct place *place)
{
    if (place->outer)
        add_place(text, place->outer);
    text_printf(text, "%s%s", place->outer ? "." : "", place->name);
    if (place->index >= 0)
        text_printf(text, "[%" PRId64 "]", place->index);
}

/* Long doubles hold 64-bit integers exactly, and no difference of f64s overflows them. */
static long double widen(struct value value)
{
    return value.is_real ? value.real : (long double)value.integer;
}

static long double allowed(const struct tolerance *tolerance, long double x, long double y)
{
    return tolerance->absolute + tolerance->relative * GREATER(fabsl(x), fabsl(y));
}

static bool within(const struct tolerance *tolerance, long double x, long double y)
{
    return isfinite(x) && isfinite(y) ? fabsl(x - y) <= allowed(tolerance, x, y) : x == y;
}

static const struct tolerance *tolerance_of(const struct comparison *comparison,
                                            const struct field *field)
{
    return comparison->reals.given && scalar_is_real(field->type) ? &comparison->reals
                                                                  : &field->tolerance;
}

static void measure(struct comparison *comparison, const struct field *field, long double x,
                    long double y)
{
    const long double gap = fabsl(x - y), magnitude = GREATER(fabsl(x), fabsl(y));
    int place = 0;

    while (place < comparison->spread_count && comparison->spreads[place].field != field)
        place++;
    if (!(gap <= DBL_MAX / 2) || place == COMPARISON_MAX_FIELDS) {
        comparison->is_beyond_measure = true;
        return;
    }
    struct spread *spread = &comparison->spreads[place];

    comparison->spread_count += place == comparison->spread_count;
    spread->field = field;
    spread->given = *tolerance_of(comparison, field);
    spread->largest = fmax(spread->largest, (double)gap);
    /* Zeros of either sign differ only in their bits, so any tolerance will do. */
    if (gap <= MOST_SUGGESTED_RELATIVE * magnitude)
        spread->needed.relative =
            fmax(spread->needed.relative, fmax(gap > 0 ? (double)(gap / magnitude) : 0, 1e-16));
    else
        spread->needed.absolute = fmax(spread->needed.absolute, (double)gap);
    spread->magnitude = fmax(spread->magnitude, (double)magnitude);
    spread->is_far_past_tolerance |= gap > NEAR_TOLERANCES * allowed(&spread->given, x, y);
}

static void compare_scalars(struct comparison *comparison, const struct field *field,
                            const unsigned char *a, const unsigned char *b,
                            const struct place *place)
{
    const struct tolerance *tolerance = tolerance_of(comparison, field);

    if (!tolerance->given && memcmp(a, b, field->size_bytes) == 0)
        return;
    const struct value x = scalar_load(field->type, a), y = scalar_load(field->type, b);
    if (tolerance->given && within(tolerance, widen(x), widen(y)))
        return;
    measure(comparison, field, widen(x), widen(y));
    if (comparison->differing_count++)
        return;
    add_place(&comparison->first, place);
    if (tolerance->given && value_order(x, y) == VALUE_UNORDERED)
        text_add_string(&comparison->first, " is NaN, which never passes a tolerance");
    else
        text_printf(&comparison->first, " is %s in one report and %s in the other",
                    value_format(x, field->type).text, value_format(y, field->type).text);
}

static void compare_arrays(struct comparison *comparison, const struct field *field,
                           const unsigned char *a, const unsigned char *b, struct place place,
                           int64_t count)
{
    if (field->is_plain && !comparison->reals.given && memcmp(a, b, field->size_bytes * count) == 0)
        return;
    for (int64_t k = 0; k < count; k++, a += field->size_bytes, b += field->size_bytes) {
        if (!field->members)
            compare_scalars(comparison, field, a, b, &place);
        for (int i = 0; field->members && i < field->member_count; i++) {
            const struct field *member = &field->members[i];
            const struct place inner = {&place, member->name, member->is_array ? 0 : -1};

            compare_arrays(comparison, member, a + member->offset, b + member->offset, inner,
                           member->count);
        }
        place.index++;
    }
}

void comparison_add(struct comparison *comparison, const struct field *element,
                    const unsigned char *a, const unsigned char *b, int64_t first, int64_t count)
{
    compare_arrays(comparison, element, a, b, (struct place){NULL, element->name, first}, count);
}

static bool is_near(const struct spread *spread)
{
    return !spread->is_far_past_tolerance ||
           (scalar_is_real(spread->field->type) &&
            spread->largest <= NEAR_RELATIVE * spread->magnitude + NEAR_ABSOLUTE);
}

/* Up to two digits, so that it still passes once it has been printed and read. */
static double round_up(double value)
{
    const double rounded = strtod(word_printf("%.1e", value).text, NULL);

    return rounded > value * (1 + 1e-9) ? rounded
                                        : strtod(word_printf("%.1e", 1.06 * value).text, NULL);
}

static void widen_needed(struct tolerance *needed, const struct spread *spread)
{
    const struct tolerance *given = &spread->given;

    needed->relative =
        fmax(needed->relative, fmax(round_up(spread->needed.relative), given->relative));
    needed->absolute =
        fmax(needed->absolute, fmax(round_up(spread->needed.absolute), given->absolute));
}

static void sum_up(const struct comparison *comparison, struct difference *difference)
{
    double largest = 0;

    difference->is_near = true;
    for (int i = 0; i < comparison->spread_count; i++) {
        largest = fmax(largest, comparison->spreads[i].largest);
        difference->is_near &= is_near(&comparison->spreads[i]);
        widen_needed(&difference->needed, &comparison->spreads[i]);
    }
    if (comparison->differing_count > 1)
        text_printf(&difference->text, "; %" PRId64 " values differ, by up to %.3g",
                    comparison->differing_count, largest);
    else
        text_printf(&difference->text, ", a difference of %.3g", largest);
}

bool comparison_end(struct comparison *comparison, struct difference *difference)
{
    text_free(&difference->text);
    *difference = (struct difference){.text = comparison->first};
    comparison->first = (struct text){0};
    if (comparison->differing_count && !comparison->is_beyond_measure)
        sum_up(comparison, difference);
    else if (comparison->differing_count > 1)
        text_printf(&difference->text, "; %" PRId64 " values differ", comparison->differing_count);
    return !comparison->differing_count;
}

struct word tolerance_format(struct tolerance tolerance)
{
    if (tolerance.relative > 0 && tolerance.absolute > 0)
        return word_printf("\"rtol\": %g, \"atol\": %g", tolerance.relative, tolerance.absolute);
    return tolerance.absolute > 0 ? word_printf("\"atol\": %g", tolerance.absolute)
                                  : word_printf("\"rtol\": %g", tolerance.relative);
}

json_t *tolerance_to_json(struct tolerance tolerance)
{
    return tolerance.given
               ? json_pack("{sf sf}", "rtol", tolerance.relative, "atol", tolerance.absolute)
               : NULL;
}

static bool read_bound(const json_t *json, const char *key, double *bound, struct error *err)
{
    const json_t *number = json_object_get(json, key);

    *bound = json_number_value(number);
    return !number || (json_is_number(number) && *bound >= 0) ||
           error_set(err, ERR_INVALID, "%s is %s, but must be a number from 0 up", key,
                     json_brief(number).text);
}

bool tolerance_from_json(const json_t *json, struct tolerance *tolerance, struct error *err)
{
    static const char *const keys[] = {"rtol", "atol", NULL};

    tolerance->given = json_object_size(json) > 0;
    return json_check_keys(json, keys, err) &&
           read_bound(json, "rtol", &tolerance->relative, err) &&
           read_bound(json, "atol", &tolerance->absolute, err) &&
           (tolerance->relative < 1 ||
            error_set(err, ERR_INVALID,
                      "rtol must be below 1, or nearly any two values would agree"));
}
