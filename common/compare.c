#include "common/compare.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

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

static bool within(const struct tolerance *tolerance, struct value a, struct value b)
{
    /* Long doubles hold 64-bit integers exactly, and no difference of f64s overflows them. */
    const long double x = a.is_real ? a.real : (long double)a.integer;
    const long double y = b.is_real ? b.real : (long double)b.integer;

    if (!isfinite(x) || !isfinite(y))
        return x == y;
    return fabsl(x - y) <= tolerance->absolute + tolerance->relative * GREATER(fabsl(x), fabsl(y));
}

static bool scalars_agree(const struct field *field, const unsigned char *a, const unsigned char *b,
                          const struct place *place, struct text *difference)
{
    if (!field->tolerance.given && memcmp(a, b, field->size_bytes) == 0)
        return true;
    const struct value x = scalar_load(field->type, a), y = scalar_load(field->type, b);
    if (field->tolerance.given && within(&field->tolerance, x, y))
        return true;
    add_place(difference, place);
    if (field->tolerance.given && value_order(x, y) == VALUE_UNORDERED)
        text_add_string(difference, " is NaN, which never passes a tolerance");
    else
        text_printf(difference, " is %s in one report and %s in the other",
                    value_format(x, field->type).text, value_format(y, field->type).text);
    return false;
}

static bool arrays_agree(const struct field *field, const unsigned char *a, const unsigned char *b,
                         struct place place, int64_t count, struct text *difference)
{
    if (field->is_plain && memcmp(a, b, field->size_bytes * count) == 0)
        return true;
    for (int64_t k = 0; k < count; k++, a += field->size_bytes, b += field->size_bytes) {
        if (!field->members && !scalars_agree(field, a, b, &place, difference))
            return false;
        for (int i = 0; field->members && i < field->member_count; i++) {
            const struct field *member = &field->members[i];
            const struct place inner = {&place, member->name, member->is_array ? 0 : -1};

            if (!arrays_agree(member, a + member->offset, b + member->offset, inner, member->count,
                              difference))
                return false;
        }
        place.index++;
    }
    return true;
}

bool compare_elements(const struct field *element, const unsigned char *a, const unsigned char *b,
                      int64_t first, int64_t count, struct text *difference)
{
    return arrays_agree(element, a, b, (struct place){NULL, element->name, first}, count,
                        difference);
}
