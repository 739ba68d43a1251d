/* The progress bar's words and arithmetic, in simulated time, and the width of text. */
#include "tests/unit/support.h"
#include "workunits/progress.h"
#include "workunits/screen.h"

static void expect_line(struct progress_state state, int cells, const char *expected)
{
    struct text line = {0};

    progress_add_line(&line, &state, cells);
    assert_string_equal(line.bytes, expected);
    text_free(&line);
}

static void a_line_has_the_amounts_the_rate_and_the_time_left(void **state)
{
    (void)state;
    expect_line((struct progress_state){500, 1000, "unit", 250, "submitting"}, 8,
                "[####....]  50%  500 of 1000 units, 250/s, 2.0 s left; submitting");
    expect_line((struct progress_state){1, 4, "unit", 0.5, ""}, 0,
                " 25%  1 of 4 units, 30/min, 6.0 s left");
    expect_line((struct progress_state){0, 1, "unit", 0, "no host is online"}, 0,
                "  0%  0 of 1 unit; no host is online");
    expect_line((struct progress_state){2 * MIB, 8 * MIB, "byte", 2 * MIB, ""}, 0,
                " 25%  2 MiB of 8 MiB, 2 MiB/s, 3.0 s left");
    expect_line((struct progress_state){0, 0, NULL, 0, "nothing"}, 2, "[..]   0%  nothing");
}

static void the_rate_follows_a_change_of_pace_and_ignores_a_head_start(void **state)
{
    struct progress bar = {0};
    double done = 5000, rate = 0;

    (void)state;
    for (int64_t second = 1; second <= 100; second++)
        rate = progress_measure(&bar, done += 10, 1000 * second);
    assert_float_equal(rate, 10, 0.01);
    for (int64_t second = 101; second <= 160; second++)
        rate = progress_measure(&bar, done += 50, 1000 * second);
    assert_float_equal(rate, 50, 0.01);
    /* Withdrawn results take the count down, which is no rate at all. */
    assert_float_equal(progress_measure(&bar, 10, 161000), 0, 0.01);
}

static void results_that_come_minutes_apart_have_a_rate(void **state)
{
    struct progress bar = {0};
    double rate = 0;

    (void)state;
    for (int64_t second = 1; second <= 3600; second++) {
        const int64_t done = second / 300;

        rate = progress_measure(&bar, (double)done, 1000 * second);
    }
    assert_string_equal(progress_rate(rate).text, "12/h");
}

static void wide_characters_take_two_columns_and_are_never_cut(void **state)
{
    (void)state;
    assert_int_equal(screen_width("a日本"), 5);
    assert_int_equal(screen_width("e\u0301"), 1);
    assert_int_equal(screen_fitting_bytes("a日本", 4), 4);
    assert_int_equal(screen_fitting_bytes("a日本", 2), 1);
    assert_int_equal(screen_width("\xe6\x97"), 2);
}

RUN_TESTS(cmocka_unit_test(a_line_has_the_amounts_the_rate_and_the_time_left),
          cmocka_unit_test(the_rate_follows_a_change_of_pace_and_ignores_a_head_start),
          cmocka_unit_test(results_that_come_minutes_apart_have_a_rate),
          cmocka_unit_test(wide_characters_take_two_columns_and_are_never_cut))
