/* Random expressions, against a plain evaluator that is written from docs/apps.md. Each is made
 * with its value, and printed with only the brackets that the table of precedence asks for. */
#include <math.h>
#include <string.h>

#include "common/expr.h"
#include "tests/fuzz/dice.h"
#include "tests/unit/support.h"

#define EXPRESSIONS 20000
#define DEPTH 4

enum level {
    CHOICE,
    OR,
    AND,
    NOT,
    COMPARISON,
    SUM,
    PRODUCT,
    OPERAND
};

/* A long double holds every integer that is allowed, and every f64. */
struct result {
    enum {
        INTEGER,
        REAL,
        FAILED
    } kind;
    long double number;
};

struct sample {
    char text[EXPR_MAX_CHARACTERS];
    enum level level;
    struct result result;
};

static const struct result failed = {FAILED, 0};

static struct result integer(wide_int number)
{
    return number < INT64_MIN || number > UINT64_MAX
               ? failed
               : (struct result){INTEGER, (long double)number};
}

static struct result real(double number)
{
    return isfinite(number) ? (struct result){REAL, number} : failed;
}

static struct result rounded(double number)
{
    return fabs(number) < 0x1p53 ? integer((wide_int)number) : failed;
}

static struct result on_integers(const char *sign, wide_int a, wide_int b)
{
    if (text_equal(sign, "+") || text_equal(sign, "-"))
        return integer(sign[0] == '+' ? a + b : a - b);
    if (text_equal(sign, "*"))
        return fabsl((long double)a * (long double)b) > 0x1p65L ? failed : integer(a * b);
    wide_int quotient = a / b, remainder = a % b;
    if (remainder && (remainder < 0) != (b < 0)) {
        quotient--;
        remainder += b;
    }
    return integer(text_equal(sign, "%")    ? remainder
                   : text_equal(sign, "//") ? quotient
                                            : quotient + (remainder != 0));
}

static struct result on_reals(const char *sign, double a, double b)
{
    if (text_equal(sign, "%")) {
        const double remainder = fmod(a, b);

        return real(remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder);
    }
    return real(text_equal(sign, "+")    ? a + b
                : text_equal(sign, "-")  ? a - b
                : text_equal(sign, "*")  ? a * b
                : text_equal(sign, "/")  ? a / b
                : text_equal(sign, "//") ? floor(a / b)
                                         : ceil(a / b));
}

static struct result on_two(const char *sign, struct result a, struct result b)
{
    const long double x = a.number, y = b.number;

    if (a.kind != FAILED && text_equal(sign, x != 0 ? "or" : "and"))
        return integer(x != 0);
    if (a.kind == FAILED || b.kind == FAILED)
        return failed;
    if (text_equal(sign, "and") || text_equal(sign, "or"))
        return integer(y != 0);
    if (text_equal(sign, "!="))
        return integer(x != y);
    if (strpbrk(sign, "<=>"))
        return integer(strchr(sign, x < y ? '<' : x > y ? '>' : '=') != NULL);
    /* Between an integer and a real that are equal, min takes the last, and max the first. */
    if (text_equal(sign, "min"))
        return x < y ? a : b;
    if (text_equal(sign, "max"))
        return x >= y ? a : b;
    if (y == 0 && !strchr("+-*", sign[0]))
        return failed;
    if (a.kind == INTEGER && b.kind == INTEGER && !text_equal(sign, "/"))
        return on_integers(sign, (wide_int)x, (wide_int)y);
    return on_reals(sign, (double)x, (double)y);
}

static struct result on_one(const char *name, struct result a)
{
    const double x = (double)a.number;

    if (a.kind == FAILED)
        return failed;
    if (text_equal(name, "not"))
        return integer(x == 0);
    if (text_equal(name, "sqrt"))
        return real(sqrt(x));
    if (text_equal(name, "-") || (text_equal(name, "abs") && x < 0))
        return a.kind == REAL ? real(-x) : integer(-(wide_int)a.number);
    if (a.kind == INTEGER || text_equal(name, "abs"))
        return a;
    return rounded(text_equal(name, "floor")  ? floor(x)
                   : text_equal(name, "ceil") ? ceil(x)
                                              : round(x));
}

static struct sample make(struct dice *dice, int depth);

/* Adds `before`, and an expression that binds at least as tightly as `level`. */
static struct result add_part(struct dice *dice, int depth, struct text *text, const char *before,
                              enum level level)
{
    const struct sample part = make(dice, depth - 1);

    text_printf(text, part.level < level ? "%s(%s)" : "%s%s", before, part.text);
    return part.result;
}

static struct sample make_leaf(struct dice *dice)
{
    static const struct {
        const char *text;
        struct result result;
    } leaves[] = {
        {"0", {INTEGER, 0}},
        {"1", {INTEGER, 1}},
        {"2", {INTEGER, 2}},
        {"7", {INTEGER, 7}},
        {"1_000", {INTEGER, 1000}},
        {"1e12", {INTEGER, 1e12L}},
        {"0xffffffff", {INTEGER, 0x1p32L - 1}},
        {"9007199254740993", {INTEGER, 0x1p53L + 1}},
        {"9223372036854775808", {INTEGER, 0x1p63L}},
        {"18446744073709551615", {INTEGER, 0x1p64L - 1}},
        {"n", {INTEGER, -3}},
        {"low", {INTEGER, -0x1p63L}},
        {"len(cells)", {INTEGER, 5}},
        {"0.0", {REAL, 0}},
        {".5", {REAL, 0.5}},
        {"2.0", {REAL, 2}},
        {"1e-1", {REAL, 0.1}},
        {"1e300", {REAL, 1e300}},
        {"9007199254740992.0", {REAL, 0x1p53}},
        {"x", {REAL, -2.5}},
    };
    const size_t chosen = dice_below(dice, COUNT_OF(leaves));
    struct sample leaf = {.level = OPERAND, .result = leaves[chosen].result};

    text_copy_printable(leaf.text, sizeof leaf.text, leaves[chosen].text);
    return leaf;
}

static enum level add_infix(struct dice *dice, int depth, struct text *text, struct result *result)
{
    static const struct {
        const char *sign;
        enum level level;
    } signs[] = {{"or", OR},        {"and", AND},       {"==", COMPARISON}, {"!=", COMPARISON},
                 {"<", COMPARISON}, {"<=", COMPARISON}, {">", COMPARISON},  {">=", COMPARISON},
                 {"+", SUM},        {"-", SUM},         {"*", PRODUCT},     {"/", PRODUCT},
                 {"//", PRODUCT},   {"%", PRODUCT}};
    /* Comparisons give only 0 and 1, so they are rarer. */
    const size_t chosen = dice_below(dice, 2) ? dice_below(dice, 14) : 8 + dice_below(dice, 6);
    const char *sign = signs[chosen].sign;
    const enum level level = signs[chosen].level;
    const bool has_spaces = level <= AND || dice_below(dice, 2);
    const struct result a = add_part(dice, depth, text, "", level + (level == COMPARISON));
    const struct result b =
        add_part(dice, depth, text, word_printf(has_spaces ? " %s " : "%s", sign).text, level + 1);

    *result = on_two(sign, a, b);
    return level;
}

static enum level add_call(struct dice *dice, int depth, struct text *text, struct result *result)
{
    static const char *const names[] = {"abs",  "floor",    "ceil", "round",
                                        "sqrt", "ceil_div", "min",  "max"};
    const size_t chosen = dice_below(dice, COUNT_OF(names));
    const size_t count = chosen < 5 ? 1 : chosen == 5 ? 2 : 2 + dice_below(dice, 2);

    *result = add_part(dice, depth, text, word_printf("%s(", names[chosen]).text, CHOICE);
    for (size_t i = 1; i < count; i++)
        *result = on_two(names[chosen], *result, add_part(dice, depth, text, ", ", CHOICE));
    if (count == 1)
        *result = on_one(names[chosen], *result);
    text_add_string(text, ")");
    return OPERAND;
}

static enum level add_prefix(struct dice *dice, int depth, struct text *text, struct result *result)
{
    const bool negates = dice_below(dice, 3);
    const enum level level = negates ? OPERAND : NOT;

    *result =
        on_one(negates ? "-" : "not", add_part(dice, depth, text, negates ? "-" : "not ", level));
    return level;
}

static enum level add_choice(struct dice *dice, int depth, struct text *text, struct result *result)
{
    const struct result condition = add_part(dice, depth, text, "", OR);
    const struct result yes = add_part(dice, depth, text, " ? ", CHOICE);
    const struct result no = add_part(dice, depth, text, " : ", CHOICE);

    *result = condition.kind == FAILED ? failed : condition.number != 0 ? yes : no;
    return CHOICE;
}

static struct sample make(struct dice *dice, int depth)
{
    static enum level (*const forms[])(struct dice *, int, struct text *, struct result *) = {
        add_infix, add_infix, add_infix, add_infix, add_call, add_call, add_prefix, add_choice};
    struct text text = {0};
    struct sample sample;

    if (depth == 0 || dice_below(dice, 4) == 0)
        return make_leaf(dice);
    sample.level = DICE_PICK(dice, forms)(dice, depth, &text, &sample.result);
    assert_true(text.size < sizeof sample.text);
    memcpy(sample.text, text.bytes, text.size + 1);
    text_free(&text);
    return sample;
}

static struct result by_lull(const char *text)
{
    const struct field element = {"cells", .size_bytes = 1};
    const struct expr_name names[] = {
        {"n", 0, NULL}, {"low", 1, NULL}, {"x", 2, NULL}, {"cells", 0, &element}};
    const struct value slots[] = {value_integer(-3), value_integer(INT64_MIN), value_real(-2.5)};
    struct arena arena = {0};
    const struct expr_scope scope = {names, COUNT_OF(names), false, &arena};
    json_t *json = json_string(text);
    const struct expr *expr;
    struct value value;
    struct error err;

    if (!expr_parse(json, &scope, &expr, &err))
        fail_msg("%s", err.message);
    const bool ok =
        expr_evaluate(expr, &(struct expr_values){slots, .counts = (int64_t[]){5}}, &value, &err);
    json_decref(json);
    arena_free(&arena);
    if (!ok)
        return failed;
    return value.is_real ? (struct result){REAL, value.real}
                         : (struct result){INTEGER, (long double)value.integer};
}

static void random_expressions_agree_with_a_plain_evaluator(void **state)
{
    int counts[FAILED + 1] = {0};

    (void)state;
    for (uint64_t seed = 1; seed <= EXPRESSIONS; seed++) {
        const struct sample sample = make(&(struct dice){seed}, DEPTH);
        const struct result found = by_lull(sample.text), expected = sample.result;

        if (found.kind != expected.kind || found.number != expected.number)
            fail_msg("seed %d: %s is %.21Lg of kind %d, not %.21Lg of kind %d", (int)seed,
                     sample.text, found.number, found.kind, expected.number, expected.kind);
        counts[found.kind]++;
    }
    for (int kind = INTEGER; kind <= FAILED; kind++)
        assert_true(counts[kind] > EXPRESSIONS / 10);
}

RUN_TESTS(cmocka_unit_test(random_expressions_agree_with_a_plain_evaluator))
