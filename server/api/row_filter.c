#include "server/api/row_filter.h"

#include <math.h>
#include <string.h>
#include <strings.h>

enum {
    BELOW = 1,
    EQUAL = 2,
    ABOVE = 4,
    NEITHER = 8, /* a NaN beside a number */
};

/* Past every integer that a column can hold. */
#define FAR ((wide_int)1 << 65)

static const struct sign {
    const char *text;
    unsigned orders;
} signs[] = {
    {"==", EQUAL},         {"!=", BELOW | ABOVE | NEITHER},
    {"<=", BELOW | EQUAL}, {">=", ABOVE | EQUAL},
    {"=", EQUAL},          {"<", BELOW},
    {">", ABOVE},
};

static const struct sign *find_sign(const char *text)
{
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (text_starts_with(text, signs[i].text))
            return &signs[i];
    return NULL;
}

/* By way of decimal digits, since an f64 cannot tell large integers apart. */
static bool read_for_integers(const char *text, struct condition *condition)
{
    struct decimal decimal;

    if (!decimal_parse(text, &decimal))
        return false;
    wide_int size = decimal.digits < 0 ? -decimal.digits : decimal.digits;
    for (; decimal.exponent < 0; decimal.exponent++, size /= 10)
        condition->has_fraction |= size % 10 != 0;
    for (; decimal.exponent > 0 && size < FAR; decimal.exponent--)
        size *= 10;
    condition->number = value_integer(decimal.digits < 0 ? -size - condition->has_fraction : size);
    return true;
}

static bool read_unbounded(const char *text, struct value *number)
{
    const char *word = text + (*text == '-' || *text == '+');

    *number = value_real(strcasecmp(text, "nan") == 0 ? NAN : *text == '-' ? -INFINITY : INFINITY);
    return isnan(number->real) || strcasecmp(word, "inf") == 0 || strcasecmp(word, "infinity") == 0;
}

/* An f32 is compared with the nearest f32, so that 0.1 finds the rows that show 0.1. */
static bool read_number(const char *text, enum scalar type, struct condition *condition)
{
    struct value *number = &condition->number;

    return value_parse(text, type, number) ||
           (scalar_is_real(type) ? value_parse(text, SCALAR_F64, number)
                                 : read_for_integers(text, condition)) ||
           read_unbounded(text, number);
}

static bool read_text_as_number(const char *text, struct value *number)
{
    return value_parse(text, SCALAR_I64, number) || value_parse(text, SCALAR_U64, number) ||
           value_parse(text, SCALAR_F64, number);
}

static bool read_value(const char *text, struct condition *condition, struct error *err)
{
    const struct column *column = condition->column;
    const bool is_ordering = !(condition->orders & BELOW) != !(condition->orders & ABOVE);

    if (column_is_text(column)) {
        /* As text, a dose of 9 would be above one of 10. */
        if (!is_ordering || !read_text_as_number(text, &condition->number))
            condition->text = text;
        return true;
    }
    if (read_number(text, column->type, condition))
        return true;
    return error_set(err, ERR_INVALID, "%s holds numbers, and \"%.60s\" is not one%s", column->name,
                     text, strstr(text, "e ") ? " (in a URL, write + as %2B)" : "");
}

/* People quote a text as they would in pandas or SQL. */
static const char *unquote(struct arena *arena, const char *text)
{
    const size_t size = text ? strlen(text) : 0;

    if (size < 2 || !strchr("'\"", text[0]) || text[size - 1] != text[0])
        return NULL;
    char *inside = arena_string(arena, text + 1);
    inside[size - 2] = '\0';
    return inside;
}

bool filter_add(struct filter *filter, struct arena *arena, const struct columns *all,
                const char *text, struct error *err)
{
    const size_t name_size = columns_name_size(all, text, "=!<>");
    const struct sign *sign = find_sign(text + name_size);

    if (filter->count == FILTER_MOST_CONDITIONS)
        return error_set(err, ERR_INVALID, "there are more conditions than the limit of %d",
                         FILTER_MOST_CONDITIONS);
    if (!sign || !name_size)
        return error_set(err, ERR_INVALID,
                         "it must be a column, one of =, !=, <, <=, > and >=, and a value, as in "
                         "unit>=2");
    struct condition condition = {.orders = sign->orders};
    char *name = arena_string(arena, text), *value = name + name_size + strlen(sign->text);
    /* A text may begin with spaces, unless the sign has them on both sides. */
    if (name[name_size - 1] == ' ')
        value += strspn(value, " ");
    name[name_size] = '\0';
    if (!columns_find(all, name, &condition.column, err) || !read_value(value, &condition, err))
        return false;
    condition.unquoted = unquote(arena, condition.text);
    filter->conditions[filter->count++] = condition;
    filter->kinds |= 1U << condition.column->kind;
    return true;
}

static unsigned compare_number(struct value cell, const struct condition *condition)
{
    const int order = value_order(cell, condition->number);

    if (order == VALUE_UNORDERED)
        return isnan(cell.real) && isnan(condition->number.real) ? EQUAL : NEITHER;
    return order > 0 ? ABOVE : order < 0 || condition->has_fraction ? BELOW : EQUAL;
}

static unsigned compare(const struct cells *cells, const struct condition *condition)
{
    struct value number;

    if (cells_number(cells, condition->column, &number))
        return compare_number(number, condition);
    const char *text = cells_text(cells, condition->column);
    text = text ? text : "";
    if (!condition->text)
        return read_text_as_number(text, &number) ? compare_number(number, condition) : NEITHER;
    int order = strcmp(text, condition->text);
    if (order != 0 && condition->unquoted)
        order = strcmp(text, condition->unquoted);
    return order > 0 ? ABOVE : order < 0 ? BELOW : EQUAL;
}

bool filter_passes(const struct filter *filter, const struct cells *cells)
{
    for (int i = 0; i < filter->count; i++)
        if (!(compare(cells, &filter->conditions[i]) & filter->conditions[i].orders))
            return false;
    return true;
}

void filter_narrow(const struct filter *filter, int64_t *after, int64_t *last)
{
    for (const struct condition *at = filter->conditions; at < filter->conditions + filter->count;
         at++) {
        if (at->column->kind != COLUMN_UNIT || at->number.is_real)
            continue;
        const int64_t number = (int64_t)LESSER(GREATER(at->number.integer, 0), UINT32_MAX);
        if (!(at->orders & BELOW))
            *after = GREATER(*after, number - 1);
        if (!(at->orders & ABOVE))
            *last = LESSER(*last, number);
    }
}
