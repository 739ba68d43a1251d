/* Numbers, expressions, records and their comparison. */
#include <math.h>
#include <string.h>

#include "common/compare.h"
#include "common/expr.h"
#include "tests/unit/support.h"

/* The value as text, or the error's message. `n` is 10. */
static struct error evaluate(const char *source)
{
    const struct expr_name names[] = {{"n", 0, NULL}};
    const struct value slots[] = {value_integer(10)};
    struct arena arena = {0};
    json_t *json = json_string(source);
    const struct expr *expr;
    struct error outcome;
    struct value value;

    if (expr_parse(json, &(struct expr_scope){names, 1, false, &arena}, &expr, &outcome) &&
        expr_evaluate(expr, &(struct expr_values){.slots = slots}, &value, &outcome))
        error_record(&outcome, ERR_NONE, "%s%s", value_show(value).text, value.is_real ? "r" : "");
    json_decref(json);
    arena_free(&arena);
    return outcome;
}

static void expressions_have_the_documented_values(void **state)
{
    static const char *const cases[][2] = {
        {"1 + 2 * 3 - -4", "11"},
        {"(1 + 2) * 3", "9"},
        {"10 - 3 - 2", "5"},
        {"7 / 2", "3.5r"},
        {"4 / 2", "2r"},
        {"-7 // 2", "-4"},
        {"-7 % 3", "2"},
        {"7 % -3", "-2"},
        {"-7.5 % 2", "0.5r"},
        {"7.5 // 2", "3r"},
        {"ceil_div(7, 2)", "4"},
        {"ceil_div(-7, 2)", "-3"},
        {"ceil_div(8, 2)", "4"},
        {"min(3, n, 2)", "2"},
        {"max(1.5, n)", "10"},
        {"abs(-3)", "3"},
        {"sqrt(16)", "4r"},
        {"floor(-1.5)", "-2"},
        {"ceil(1.2)", "2"},
        {"round(2.5)", "3"},
        {"round(-2.5)", "-3"},
        {"1e18 + 1", "1000000000000000001"},
        {"1e-3", "0.001r"},
        {"0xff_ff", "65535"},
        {"1e30", "1e+30r"},
        {"-9e18", "-9000000000000000000"},
        {"-1e19", "-1e+19r"},
        {"- 95E17", "-9.5e+18r"},
        {"18446744073709551615 - 1", "18446744073709551614"},
        {"-9223372036854775808", "-9223372036854775808"},
        {"9007199254740993 > 9007199254740992.0", "1"},
        {"-1 < 18446744073709551615", "1"},
        {"not n == 10 or n <= 10 and n != 3", "1"},
        {"n > 5 ? n < 7 ? 1 : 2 : 3", "2"},
        {"0 and 1 // 0", "0"},
        {"n or 1 // 0", "1"},
        {"n ? 5 : 1 // 0", "5"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(evaluate(cases[i][0]).message, cases[i][1]);
}

static void expressions_that_could_mislead_are_errors(void **state)
{
    static const char *const cases[][2] = {
        {"18446744073709551615 + 1", "overflows"},
        {"-9223372036854775808 - 1", "overflows"},
        {"-9223372036854775809", "overflows"},
        {"18446744073709551615 * 18446744073709551615", "overflows"},
        {"18446744073709551616", "fits 64 bits"},
        {"1e300 * 1e300", "overflows"},
        {"floor(1e30)", "does not round"},
        {"floor(1.5e18 + 1)", "does not round"},
        {"1 / 0", "division by zero"},
        {"n % 0.0", "division by zero"},
        {"sqrt(-1)", "negative"},
        {"1 < n < 20", "do not chain"},
        {"2 ^ 3", "expected one of"},
        {"2 ** 3", "expected a number"},
        {"n n", "expected one of"},
        {"", "expected a number or a name at the end"},
        {"(1", "expected \")\""},
        {"1 ? 2", "expected \":\""},
        {"pow(2, 3)", "unknown function"},
        {"min(1)", "two values or more"},
        {"abs(1, 2)", "takes 1 value"},
        {"len(n)", "takes a buffer"},
        {"nothing", "unknown name"},
        {"1.2.3", "not a number"},
        {"((((((((((((((((((((((((((((((((((1))))))))))))))))))))))))))))))))))",
         "nests more than"},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_not_equal(evaluate(cases[i][0]).code, ERR_NONE);
        support_assert_contains(evaluate(cases[i][0]).message, cases[i][1]);
    }
}

static void an_integer_is_never_rounded(void **state)
{
    static const char *const refused[] = {"1.5",  "1e-1", "-1",  "18446744073709551616",
                                          "1e20", "",     "1 2", "1,000",
                                          "0x",   "1e",   "_1",  "inf"};
    struct value value;

    (void)state;
    assert_true(value_parse(" 9.007199254740993e15 ", SCALAR_U64, &value));
    assert_true(value.integer == 9007199254740993);
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        assert_false(value_parse(refused[i], SCALAR_U64, &value));
    json_t *rounded = support_json("9007199254740993.0");
    assert_false(json_to_value(rounded, SCALAR_U64, &value));
    json_decref(rounded);
}

static void every_f32_sampled_survives_json(void **state)
{
    struct text text = {0};
    struct value back;

    (void)state;
    for (uint64_t bits = 0; bits <= UINT32_MAX; bits += 214013) {
        const struct value value = scalar_load(SCALAR_F32, &bits);
        json_t *json = json_from_value(value, SCALAR_F32);

        text_clear(&text);
        json_add_text(&text, json);
        json_t *again = support_json(text.bytes);
        assert_int_equal(json_to_value(again, SCALAR_F32, &back), isfinite(value.real));
        assert_true(!isfinite(value.real) || back.real == value.real);
        json_decref(json);
        json_decref(again);
    }
    text_free(&text);
}

static void decimals_print_as_they_were_meant(void **state)
{
    (void)state;
    assert_string_equal(decimal_format((struct decimal){-15, -1}).text, "-1.5");
    assert_string_equal(decimal_format((struct decimal){15, -4}).text, "0.0015");
    assert_string_equal(decimal_format((struct decimal){20, -1}).text, "2");
    assert_string_equal(decimal_format((struct decimal){3, -30}).text, "3e-30");
    assert_string_equal(decimal_format((struct decimal){3, 50}).text, "3e50");
}

static struct field read_record(const char *quoted, struct arena *arena)
{
    json_t *json = support_json(quoted);
    struct field record;
    struct error err;

    assert_true(record_read(json, "r", arena, &record, &err));
    json_decref(json);
    return record;
}

static void records_have_the_layout_of_c(void **state)
{
    struct layout {
        uint8_t a;
        struct {
            double b;
            uint16_t c[3];
        } inner[2];
        uint8_t d;
    };
    struct arena arena = {0};
    const struct field record =
        read_record("{'fields': {'a': 'u8', 'inner': {'count': 2, 'fields': {'b': 'f64', 'c': "
                    "{'type': 'u16', 'count': 3}}}, 'd': 'u8'}}",
                    &arena);

    (void)state;
    assert_int_equal(record.size_bytes, sizeof(struct layout));
    assert_int_equal(record.members[1].offset, offsetof(struct layout, inner));
    assert_int_equal(record.members[2].offset, offsetof(struct layout, d));
    assert_false(record.is_plain);
    arena_free(&arena);
}

/* The text lasts until the next call. */
static struct difference differ(const char *declaration, const void *a, const void *b, int count)
{
    static struct difference difference;
    struct comparison comparison = {0};
    struct arena arena = {0};
    const struct field record = read_record(declaration, &arena);

    /* In two parts, as a file is read. */
    comparison_add(&comparison, &record, a, b, 0, 1);
    comparison_add(&comparison, &record, (const unsigned char *)a + record.size_bytes,
                   (const unsigned char *)b + record.size_bytes, 1, count - 1);
    const bool agreed = comparison_end(&comparison, &difference);

    assert_int_equal(agreed, difference.text.size == 0);
    arena_free(&arena);
    return difference;
}

static bool agree(const char *declaration, const void *a, const void *b)
{
    const struct difference difference = differ(declaration, a, b, 1);

    return !difference.text.size;
}

static void tolerances_follow_their_rule(void **state)
{
    const char *loose = "{'type': 'f64', 'rtol': 0.25, 'atol': 1}", *exact = "{'type': 'f64'}";

    (void)state;
    assert_true(agree(loose, &(double){8}, &(double){5}));
    assert_true(agree(loose, &(double){5}, &(double){8}));
    assert_false(agree(loose, &(double){8}, &(double){4.999}));
    assert_false(agree(loose, &(double){NAN}, &(double){NAN}));
    assert_true(agree(loose, &(double){INFINITY}, &(double){INFINITY}));
    assert_false(agree(loose, &(double){INFINITY}, &(double){1e308}));
    assert_false(agree(loose, &(double){-1.7e308}, &(double){1.7e308}));
    assert_false(agree(exact, &(double){1}, &(double){1 + 0x1p-52}));
    assert_false(agree(exact, &(double){0.0}, &(double){-0.0}));
}

static void a_difference_says_where_and_by_how_much_and_what_would_pass(void **state)
{
    const double a[] = {1, 200, 3, 1e-9}, b[] = {1, 200.001, 3.000001, -1e-9};
    const char *tight = "{'type': 'f64', 'rtol': 1e-9}";
    const struct difference difference = differ(tight, a, b, 4);

    (void)state;
    assert_non_null(strstr(difference.text.bytes, "[1] is 200 in one report and 200.001 in the "
                                                  "other; 3 values differ, by up to 0.001"));
    assert_true(difference.is_near);
    assert_string_equal(tolerance_format(difference.needed).text,
                        "\"rtol\": 5e-06, \"atol\": 2.1e-09");
    assert_null(differ("{'type': 'f64', 'rtol': 5e-06, 'atol': 2.1e-09}", a, b, 4).text.bytes);
    assert_false(differ(tight, &(double){1}, &(double){1.01}, 1).is_near);
    assert_false(differ("{'type': 'i32'}", &(int){1000000}, &(int){1000001}, 1).is_near);
    assert_true(differ(tight, &(double){1}, &(double){NAN}, 1).needed.absolute == 0);
}

static void integers_stay_exact_unless_they_give_their_own_tolerance(void **state)
{
    const uint64_t a = UINT64_MAX, b = UINT64_MAX - 1, c = UINT64_MAX - 2;

    (void)state;
    assert_false(agree("{'atol': 5, 'fields': {'n': 'u64'}}", &a, &b));
    assert_true(agree("{'atol': 5, 'fields': {'x': 'f64'}}", &(double){1}, &(double){2}));
    assert_true(agree("{'fields': {'n': {'type': 'u64', 'atol': 1}}}", &a, &b));
    assert_false(agree("{'fields': {'n': {'type': 'u64', 'atol': 1}}}", &a, &c));
}

static void strangers_text_cannot_steer_a_terminal(void **state)
{
    char text[] = "a\x1b[2Jb\n\xc2\x9b"
                  "c\xff\xc3\xa9\xe2\x80";

    (void)state;
    text_make_printable(text);
    assert_string_equal(text, "a [2Jb   c?\xc3\xa9??");
}

RUN_TESTS(cmocka_unit_test(expressions_have_the_documented_values),
          cmocka_unit_test(expressions_that_could_mislead_are_errors),
          cmocka_unit_test(an_integer_is_never_rounded),
          cmocka_unit_test(every_f32_sampled_survives_json),
          cmocka_unit_test(decimals_print_as_they_were_meant),
          cmocka_unit_test(records_have_the_layout_of_c),
          cmocka_unit_test(tolerances_follow_their_rule),
          cmocka_unit_test(a_difference_says_where_and_by_how_much_and_what_would_pass),
          cmocka_unit_test(integers_stay_exact_unless_they_give_their_own_tolerance),
          cmocka_unit_test(strangers_text_cannot_steer_a_terminal))
