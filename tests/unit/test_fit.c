/* What a job with a time limit asks for. */
#include "agent/work/fit.h"
#include "tests/unit/support.h"

static const struct hash quick = {{1}}, slow = {{2}};

/* As a server does: it gives tasks for as long as any of the wish is left. */
static int64_t given_ms(int64_t want_ms, int64_t task_ms)
{
    return (want_ms + task_ms - 1) / task_ms * task_ms;
}

static void all_that_a_server_gives_for_the_wish_is_done_in_time(void **state)
{
    (void)state;
    for (int64_t task_ms = 1; task_ms < 3000; task_ms += 7) {
        const struct fit fit = {.left_ms = 5000, .held_ms = 2000, .lanes = 1};
        struct lengths lengths = {0};

        fit_note_length(&fit, &lengths, &quick, task_ms);
        const int64_t work_ms = given_ms(fit_want_ms(&fit, &lengths), task_ms);
        assert_in_range(work_ms, 3000 - task_ms, 2999);
    }
}

static void a_bundle_that_is_too_long_leaves_the_time_to_others(void **state)
{
    const struct fit fit = {.left_ms = 5000, .held_ms = 4000, .lanes = 4};
    struct lengths lengths = {0};

    (void)state;
    fit_note_length(&fit, &lengths, &slow, 4000);
    fit_note_length(&fit, &lengths, &quick, 500);
    assert_false(fit_admits(&fit, 4000));
    assert_int_equal(fit_want_ms(&fit, &lengths), 4 * 3500);
}

static void a_short_task_does_not_hide_its_bundles_long_ones(void **state)
{
    const struct fit fit = {.left_ms = 5000, .lanes = 1};
    struct lengths lengths = {0};

    (void)state;
    fit_note_length(&fit, &lengths, &slow, 9000);
    fit_note_length(&fit, &lengths, &slow, 100);
    assert_int_equal(lengths.list[0].task_ms, 9000);
}

static void with_no_time_to_spare_it_wants_nothing(void **state)
{
    const struct fit fit = {.left_ms = 5000, .held_ms = 6000, .lanes = 1};

    (void)state;
    assert_false(fit_admits(&fit, 0));
    assert_int_equal(fit_want_ms(&fit, &(struct lengths){0}), 0);
}

RUN_TESTS(cmocka_unit_test(all_that_a_server_gives_for_the_wish_is_done_in_time),
          cmocka_unit_test(a_bundle_that_is_too_long_leaves_the_time_to_others),
          cmocka_unit_test(a_short_task_does_not_hide_its_bundles_long_ones),
          cmocka_unit_test(with_no_time_to_spare_it_wants_nothing))
