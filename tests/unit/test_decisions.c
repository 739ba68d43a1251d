/* The decisions that do no I/O: pace, demand and back-off. */
#include <math.h>
#include <string.h>

#include "agent/runner/pace.h"
#include "agent/work/demand.h"
#include "common/backoff.h"
#include "tests/unit/support.h"

/* The length that a split settles on, where a piece takes `cost`. Each measurement comes one piece
 * late, as it does with two slices in flight. The first pieces take `first_ns` at most. */
static uint64_t settled_length(double (*cost_ns)(uint64_t length), uint64_t multiple,
                               uint64_t longest, double first_ns)
{
    struct pace pace = {0};
    uint64_t in_flight = 0;

    for (int i = 0; i < 60; i++) {
        const uint64_t length = pace_piece_length(&pace, 0, multiple, longest, UINT64_MAX);

        assert_true(length % multiple == 0 && length > 0 && length <= longest);
        if (in_flight)
            pace_learn(&pace,
                       &(struct slice){.pieces = {{0, in_flight, in_flight <= multiple, true}},
                                       .piece_count = 1},
                       i <= 2 ? fmin(first_ns, cost_ns(in_flight)) : cost_ns(in_flight));
        in_flight = length;
    }
    return in_flight;
}

static double quick_items(uint64_t length)
{
    return 20e3 + 0.01 * (double)length;
}

/* 50 ms for each wave of 100,000 threads, however few of them there are. */
static double long_threads(uint64_t length)
{
    return 50e6 * ceil((double)length / 1e5);
}

static void pieces_settle_at_about_ten_milliseconds(void **state)
{
    (void)state;
    assert_in_range(quick_items(settled_length(quick_items, 1, INT64_MAX, INFINITY)), 9.5e6,
                    10.5e6);
    assert_in_range(quick_items(settled_length(quick_items, 16384, INT64_MAX, INFINITY)), 9.5e6,
                    10.5e6);
    assert_int_equal(settled_length(quick_items, 64, 1000, INFINITY), 960);
}

static void pieces_fill_the_device_even_if_one_item_is_slow(void **state)
{
    (void)state;
    assert_in_range(settled_length(long_threads, 1, INT64_MAX, INFINITY), 1e5, 3e5);
    assert_in_range(settled_length(long_threads, 1, INT64_MAX, 1e3), 1e5, 3e5);
}

static void a_slice_holds_as_many_launches_as_fit(void **state)
{
    struct slice slice = {0};
    struct pace pace = {0};

    (void)state;
    assert_true(pace_add(&pace, &slice, 3));
    pace_learn(&pace, &slice, 1e6);
    for (slice = (struct slice){0}; !pace_add(&pace, &slice, 3);)
        continue;
    assert_int_equal(slice.operations, 10);
    pace_learn(&pace, &slice, 50e6);
    for (slice = (struct slice){0}; !pace_add(&pace, &slice, 3);)
        continue;
    assert_int_equal(slice.operations, 2);
}

static void a_device_asks_for_work_only_as_it_runs_short(void **state)
{
    struct demand early = {10000, .lanes = 1}, late = early, unknown = early;

    (void)state;
    demand_add_running(&early, 0, 60000, 0.5);
    assert_int_equal(demand_want_ms(&early), 0);
    demand_add_running(&late, 3600000, 3598000, 0);
    assert_int_equal(demand_want_ms(&late), 8000);
    assert_true(demand_is_urgent(&late));
    demand_add_running(&unknown, 0, 5, 0);
    assert_true(demand_is_urgent(&unknown));
    demand_add_waiting(&unknown, 0);
    assert_int_equal(demand_want_ms(&unknown), 0);
}

static void back_off_is_capped_and_jittered(void **state)
{
    struct backoff backoff = backoff_after_failure((struct backoff){0}, 1000, 60000, 0);

    (void)state;
    assert_int_equal(backoff.until_ms, 1250);
    for (int i = 0; i < 100; i++)
        backoff = backoff_after_failure(backoff, 0, 60000, 0);
    assert_int_equal(backoff.until_ms, 60000);
    assert_int_equal(backoff_after_failure(backoff, 0, 60000, 30000).until_ms, 30000);
}

RUN_TESTS(cmocka_unit_test(pieces_settle_at_about_ten_milliseconds),
          cmocka_unit_test(pieces_fill_the_device_even_if_one_item_is_slow),
          cmocka_unit_test(a_slice_holds_as_many_launches_as_fit),
          cmocka_unit_test(a_device_asks_for_work_only_as_it_runs_short),
          cmocka_unit_test(back_off_is_capped_and_jittered))
