#include "common/number.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#define DIGITS "0123456789"
#define PLAIN_BYTES sizeof(((struct number *)NULL)->plain)
#define MINUS_SIGN "\xe2\x88\x92"
/* From here up, a spreadsheet shows an integer as 1.23457E+11, and saves what it shows. */
#define SHOWN_ROUNDED_FROM 1e11
#define SHOWN_DIGITS 6
#define DOUBLE_DIGITS 15

/* The size of the mark between thousands that `at` begins with, or 0. */
static size_t group_mark_size(const char *at, unsigned mark)
{
    static const char *const spaces[] = {
        " ", "'", "\xc2\xa0", "\xe2\x80\xaf", "\xe2\x80\x89", "\xe2\x80\x99"};

    if (!*at || *at == '.' || *at == ',')
        return *at == (mark == MARK_POINT ? ',' : '.');
    for (size_t i = 0; i < COUNT_OF(spaces); i++)
        if (text_starts_with(at, spaces[i]))
            return strlen(spaces[i]);
    return 0;
}

/* Copies the digits before the decimal mark. Groups are of three, or as in India's 12,34,567. */
static bool copy_whole_part(const char **from, char **to, unsigned mark)
{
    const char *first = *from, *first_mark = NULL;

    for (;;) {
        const size_t size = strspn(*from, DIGITS);
        const char *end = *from + size;
        const size_t mark_size = group_mark_size(end, mark);

        *to = mempcpy(*to, *from, size);
        *from = end + mark_size;
        if (!mark_size)
            return !first_mark || size == 3;
        if (first_mark ? (size != 3 && (size != 2 || *end != ',')) ||
                             strncmp(end, first_mark, mark_size) != 0
                       : size < 1 || size > 3 || *first == '0')
            return false;
        first_mark = end;
    }
}

/* Rewrites a cell whose decimal mark is `mark`. Fails if it cannot have been written so. */
static bool make_plain(const char *cell, unsigned mark, char plain[PLAIN_BYTES])
{
    char *to = plain;

    if (strlen(cell) >= PLAIN_BYTES)
        return false;
    if (*cell == '-' || *cell == '+') {
        *to++ = *cell++;
    } else if (text_starts_with(cell, MINUS_SIGN)) {
        *to++ = '-';
        cell += strlen(MINUS_SIGN);
    }
    const char *whole = cell;
    if (!copy_whole_part(&cell, &to, mark))
        return false;
    const bool is_grouped = (size_t)(cell - whole) > strspn(whole, DIGITS);
    const bool is_hexadecimal = strpbrk(cell, "xX");
    if (is_grouped && strpbrk(cell, "eEdD"))
        return false;
    if (strpbrk(cell, ".,") && strpbrk(strpbrk(cell, ".,") + 1, ".,"))
        return false;
    for (; *cell; cell++) {
        /* The comma in "2," is a stray separator, and no sign of decimal commas. */
        if (*cell == (mark == MARK_POINT ? ',' : '.') ||
            (*cell == ',' && !strspn(cell + 1, DIGITS)))
            return false;
        /* Fortran writes 1.0D-3. */
        const bool is_exponent = !is_hexadecimal && (*cell == 'd' || *cell == 'D');
        *to++ = (char)(*cell == ',' ? '.' : is_exponent ? 'e' : *cell);
    }
    *to = '\0';
    return true;
}

static bool reads_with(const char *cell, unsigned mark)
{
    char plain[PLAIN_BYTES];
    struct value value;

    return make_plain(cell, mark, plain) && value_parse(plain, SCALAR_F64, &value);
}

bool number_is_written(const char *cell)
{
    return reads_with(cell, MARK_POINT) || reads_with(cell, MARK_COMMA);
}

unsigned number_shows(const char *cell)
{
    char plain[PLAIN_BYTES];

    if (!strpbrk(cell, ".,"))
        return 0;
    const bool has_point = make_plain(cell, MARK_POINT, plain);
    if (has_point == make_plain(cell, MARK_COMMA, plain))
        return 0;
    const unsigned mark = has_point ? MARK_POINT : MARK_COMMA;
    return reads_with(cell, mark) ? mark : 0;
}

int number_truth(const char *cell)
{
    /* A spreadsheet saves these in its user's language. */
    static const char *const words[][2] = {{"false", "true"},      {"no", "yes"},
                                           {"falsch", "wahr"},     {"faux", "vrai"},
                                           {"falso", "verdadero"}, {"falso", "vero"}};

    for (size_t i = 0; i < COUNT_OF(words); i++)
        for (int truth = 0; truth < 2; truth++)
            if (strcasecmp(cell, words[i][truth]) == 0)
                return truth;
    return -1;
}

static bool parse(const char *plain, enum scalar type, bool is_lenient, struct value *value)
{
    struct value wide;

    /* Among data, what is too small for an f32 becomes 0, as it does everywhere else. */
    return value_parse(plain, type, value) ||
           (is_lenient && scalar_is_real(type) && value_parse(plain, SCALAR_F64, &wide) &&
            value_convert(wide, type, value));
}

static bool fits(const char *cell, unsigned mark, const struct number_range *range,
                 const struct number_style *style, struct number *number)
{
    return make_plain(cell, mark, number->plain) &&
           parse(number->plain, range->type, style->is_lenient, &number->value) &&
           value_order(number->value, range->least) >= 0 &&
           value_order(number->value, range->greatest) <= 0;
}

/* For a cell with two readings, in a table that shows neither. Returns 0 unless one is sure. */
static unsigned likely_mark(const char *cell, const struct number_range *range,
                            const struct number_style *style)
{
    const bool has_point = strchr(cell, '.'), is_real = scalar_is_real(range->type);
    struct number as_thousands;

    if (has_point && (style->is_lenient || style->separator == ','))
        return MARK_POINT;
    /* Semicolons are the separator of countries with a decimal comma. */
    if (style->separator != ';' && has_point == is_real)
        return MARK_POINT;
    if (fits(cell, has_point ? MARK_COMMA : MARK_POINT, range, style, &as_thousands))
        return 0;
    return has_point ? MARK_POINT : MARK_COMMA;
}

static unsigned choose_mark(const char *cell, const struct number_range *range,
                            struct number_style *style)
{
    char plain[PLAIN_BYTES];

    if (style->told)
        return style->told;
    if (!strpbrk(cell, ".,") || !make_plain(cell, MARK_COMMA, plain))
        return MARK_POINT;
    if (!make_plain(cell, MARK_POINT, plain))
        return MARK_COMMA;
    if (style->shown == MARK_POINT || style->shown == MARK_COMMA)
        return style->shown;
    if (!number_is_written(cell))
        return MARK_POINT;
    const unsigned mark = style->shown ? 0 : likely_mark(cell, range, style);
    /* One table has one mark. */
    style->assumed = style->assumed ? style->assumed : mark;
    return mark == style->assumed ? mark : 0;
}

/* Whether an integer has been through a real: 1.23457E+15 from a spreadsheet or printf's %g, or
 * 9007199254740992.0 from a program. People write 1.25e9, with no sign in the exponent. */
static bool seems_rounded(const char *plain, bool is_typed, struct value value)
{
    const double size = fabs(value_as_real(value));
    struct decimal written;
    int digits = 0;

    if (!strpbrk(plain, ".eE") || strpbrk(plain, "xX") || !decimal_parse(plain, &written))
        return false;
    const bool ends_in_zero = written.digits % 10 == 0;
    for (; written.digits; written.digits /= 10)
        digits += digits || written.digits % 10;
    if (size >= (double)EXACT_IN_DOUBLE && (is_typed || digits > DOUBLE_DIGITS))
        return true;
    return !is_typed && strchr(plain + 1, '+') && written.exponent > 0 && !ends_in_zero &&
           digits >= (size >= SHOWN_ROUNDED_FROM ? 3 : SHOWN_DIGITS);
}

void number_read(const char *cell, bool is_typed, const struct number_range *range,
                 struct number_style *style, struct number *number)
{
    if (range->type == SCALAR_BOOL && number_truth(cell) >= 0)
        cell = number_truth(cell) ? "1" : "0";
    const unsigned mark = is_typed ? MARK_POINT : choose_mark(cell, range, style);

    if (!mark)
        number->verdict = NUMBER_AMBIGUOUS;
    else if (!fits(cell, mark, range, style, number))
        number->verdict = NUMBER_UNFIT;
    else if (!scalar_is_real(range->type) && seems_rounded(number->plain, is_typed, number->value))
        number->verdict = NUMBER_ROUNDED;
    else
        number->verdict = NUMBER_GOOD;
    if (number->verdict == NUMBER_GOOD && range->type == SCALAR_BOOL)
        memcpy(number->plain, value_is_true(number->value) ? "1" : "0", 2);
}

static struct word reading(const char *cell, unsigned mark)
{
    char plain[PLAIN_BYTES] = "";
    struct value value = {0};

    make_plain(cell, mark, plain);
    value_parse(plain, SCALAR_F64, &value);
    return value_show(value);
}

void number_explain(const char *cell, enum number_verdict verdict, struct error *err)
{
    if (verdict == NUMBER_AMBIGUOUS)
        error_append(err, ", which is %s with a decimal point, but %s with a decimal comma",
                     reading(cell, MARK_POINT).text, reading(cell, MARK_COMMA).text);
    else
        error_append(err, ", which seems to have been rounded: write out all of its digits, with "
                          "no point (in a spreadsheet, format the column as text)");
}
