/* How units share a device, with each other and with its rests, in simulated time. */
#include <math.h>

#include "agent/runner/rest.h"
#include "agent/runner/width.h"
#include "agent/work/demand.h"
#include "common/channel.h"
#include "tests/unit/support.h"

#define CAPACITY 262144
#define SPAN_MS RUNNER_PULSE_MS

struct gpu {
    int knee;        /* the lanes at which it stops gaining */
    int units;       /* that there are to run at once */
    double threads;  /* of a launch */
    double noise;    /* the most that a speed is off by */
    uint32_t random; /* a seed */
    int64_t now_ms;
};

struct outcome {
    double speed; /* in lanes' worth */
    int usual_lanes, most_lanes;
};

static struct outcome run_lanes(struct gpu *gpu, struct width *width, int seconds)
{
    const int spans = seconds * 1000 / SPAN_MS;
    int spans_at[RUNNER_MAX_LANES + 1] = {0};
    struct outcome outcome = {0};
    struct width_sample sample = {0};
    int64_t sampled_ms = gpu->now_ms;

    for (int i = 0; i < spans; i++) {
        const int busy = LESSER(width->lanes, gpu->units), speed = LESSER(busy, gpu->knee);

        assert_in_range(width->lanes, 1, width->most);
        if (++spans_at[width->lanes] > spans_at[outcome.usual_lanes])
            outcome.usual_lanes = width->lanes;
        outcome.most_lanes = GREATER(outcome.most_lanes, width->lanes);
        outcome.speed += (double)speed / spans;
        gpu->random = gpu->random * 1664525 + 1013904223;
        const double luck = 1 + gpu->noise * (gpu->random / (double)INT32_MAX - 1);
        const int64_t launches = llround(1000 * speed * luck);
        sample.slices += busy * SPAN_MS / 10;
        sample.launches += launches;
        sample.threads += (double)launches * gpu->threads;
        sample.lane_ms += busy * SPAN_MS;
        gpu->now_ms += SPAN_MS;
        if (width_step(width, &sample, CAPACITY, gpu->now_ms - sampled_ms, gpu->now_ms)) {
            sample = (struct width_sample){0};
            sampled_ms = gpu->now_ms;
        }
    }
    return outcome;
}

static void lanes_are_added_for_as_long_as_they_help(void **state)
{
    static const struct {
        int knee, lanes;
    } cases[] = {{1, 1}, {4, 4}, {6, 8}, {32, 32}};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        for (uint32_t seed = 0; seed < 20; seed++) {
            struct gpu gpu = {cases[i].knee, 100, 256, 0.05, seed, 0};
            struct width width = {RUNNER_MAX_LANES, .lanes = 1};

            run_lanes(&gpu, &width, 2);
            const struct outcome outcome = run_lanes(&gpu, &width, 1800);
            assert_int_equal(outcome.usual_lanes, cases[i].lanes);
            assert_true(outcome.speed > 0.99 * cases[i].knee);
        }
    }
}

static void a_lucky_trial_does_not_add_lanes_for_good(void **state)
{
    int too_wide = 0;

    (void)state;
    for (uint32_t seed = 0; seed < 100; seed++) {
        struct gpu gpu = {4, 100, 256, 0.15, seed, 0};
        struct width width = {RUNNER_MAX_LANES, .lanes = 1};

        run_lanes(&gpu, &width, 3600);
        too_wide += run_lanes(&gpu, &width, 600).usual_lanes > 8;
    }
    assert_in_range(too_wide, 0, 10);
}

static void lanes_stay_within_the_limit_and_what_fits(void **state)
{
    struct gpu gpu = {32, 100, .threads = 256};
    struct width width = {20, .lanes = 1};

    (void)state;
    assert_int_equal(run_lanes(&gpu, &width, 10).usual_lanes, 20);
    gpu.threads = CAPACITY / 5.5;
    assert_int_equal(run_lanes(&gpu, &width, 10).usual_lanes, 5);
    gpu.threads = 100.0 * CAPACITY;
    run_lanes(&gpu, &width, 1);
    assert_int_equal(run_lanes(&gpu, &width, 600).most_lanes, 1);
}

static void a_shortage_of_units_or_slices_says_nothing_of_the_gpu(void **state)
{
    struct gpu gpu = {32, 2, .threads = 256};
    struct width width = {RUNNER_MAX_LANES, .lanes = 1};

    (void)state;
    assert_in_range(run_lanes(&gpu, &width, 600).most_lanes, 2, 4);
    gpu.units = 100;
    assert_int_equal(run_lanes(&gpu, &width, 5).usual_lanes, 32);
    assert_false(width_step(&width, &(struct width_sample){3, 3, 1e9, 30}, CAPACITY, 10, 0));
    assert_int_equal(width.lanes, 32);
}

static void a_gpu_that_comes_to_gain_more_is_tried_again(void **state)
{
    struct gpu gpu = {1, 100, .threads = 256};
    struct width width = {RUNNER_MAX_LANES, .lanes = 1};

    (void)state;
    assert_int_equal(run_lanes(&gpu, &width, 36000).usual_lanes, 1);
    gpu.knee = 16;
    assert_int_equal(run_lanes(&gpu, &width, 300).usual_lanes, 16);
}

struct lane {
    int64_t next_ns;
    int launches_left; /* of its unit; 0 while it is not admitted */
};

static void move_lane(struct lane *lane, struct rest *rest, int64_t launch_ns, int64_t now_ns)
{
    if (lane->launches_left && (--lane->launches_left == 0 || rest_is_due(rest, now_ns))) {
        lane->launches_left = 0;
        rest_release(rest, now_ns);
    }
    if (!lane->launches_left && rest_admit(rest, now_ns))
        lane->launches_left = 7;
    lane->next_ns = lane->launches_left ? now_ns + launch_ns : rest_ends_ms(rest, now_ns) * 1000000;
}

/* The percentage of the time that any lane works, from the first burst to the start of the last. */
static double share_of(int percent, int lane_count, int64_t launch_ms, int64_t *longest_burst_ms)
{
    struct lane lanes[RUNNER_MAX_LANES] = {0};
    struct rest rest = {.percent = percent};
    int64_t now_ns = 0, busy_ns = 0, burst_ns = 0;

    for (int bursts = 0, moves = 0; bursts < 200 && moves < 100000; moves++) {
        const bool is_busy = rest.working_count > 0;
        struct lane *next = lanes;

        for (struct lane *lane = lanes; lane < lanes + lane_count; lane++)
            next = lane->next_ns < next->next_ns ? lane : next;
        busy_ns += is_busy * (next->next_ns - now_ns);
        burst_ns = is_busy * (burst_ns + next->next_ns - now_ns);
        *longest_burst_ms = GREATER(*longest_burst_ms, burst_ns / 1000000);
        now_ns = next->next_ns;
        /* Lanes differ in speed, so that they fall out of step. */
        move_lane(next, &rest, launch_ms * (1000000 - 9973 * (next - lanes)), now_ns);
        bursts += !is_busy && rest.working_count;
    }
    return 100.0 * (double)busy_ns / (double)now_ns;
}

static void a_device_works_for_its_share_of_the_time_in_short_bursts(void **state)
{
    static const int percents[] = {1, 10, 50, 90, 99, 100}, lanes[] = {1, 2, 32};
    static const int launches_ms[] = {1, 10, 300, 5000};

    (void)state;
    for (size_t p = 0; p < COUNT_OF(percents); p++) {
        for (size_t i = 0; i < COUNT_OF(lanes) * COUNT_OF(launches_ms); i++) {
            const int count = lanes[i % COUNT_OF(lanes)], ms = launches_ms[i / COUNT_OF(lanes)];
            int64_t burst_ms = 0;
            const double share = share_of(percents[p], count, ms, &burst_ms);

            if (fabs(share / percents[p] - 1) > 0.03 ||
                (percents[p] < 100 && burst_ms > 50 + 2 * ms))
                fail_msg("%d lanes with launches of %d ms work %.2f%% for %d%%, up to %d ms on end",
                         count, ms, share, percents[p], (int)burst_ms);
        }
    }
}

static void time_without_work_is_not_saved_up(void **state)
{
    const int64_t second_ns = 1000000000, later_ns = 3600 * second_ns;
    struct rest rest = {.percent = 50};

    (void)state;
    assert_true(rest_admit(&rest, later_ns));
    assert_true(rest_is_due(&rest, later_ns + second_ns));
    rest_release(&rest, later_ns + second_ns);
    assert_false(rest_admit(&rest, later_ns + second_ns));
    assert_in_range(rest_ends_ms(&rest, later_ns + second_ns), 3602000, 3602001);
}

static void every_lane_is_kept_in_work_without_hoarding(void **state)
{
    static const struct {
        int lanes, estimate_ms, tasks;
    } cases[] = {{1, 1000, 10}, {32, 1000, 320}, {32, 3600000, 32}, {32, 0, 32}, {32, 1, 512}};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct demand demand = {10000, .lanes = cases[i].lanes};

        assert_true(demand_is_urgent(&demand));
        while (demand_want_ms(&demand) > 0 && demand_want_tasks(&demand) > 0)
            demand_add_waiting(&demand, cases[i].estimate_ms);
        assert_int_equal(demand.held_count, cases[i].tasks);
        assert_int_equal(demand_want_ms(&demand), 0);
        assert_false(demand_is_urgent(&demand));
    }
}

static void one_long_task_does_not_stand_for_the_other_lanes(void **state)
{
    struct demand demand = {10000, .lanes = 4};

    (void)state;
    demand_add_running(&demand, 0, 3600000, 1e-300);
    assert_int_equal(demand_want_ms(&demand), 30000);
    demand_add_running(&demand, 1000, 3600000, 0);
    assert_int_equal(demand_want_ms(&demand), 30000);
}

RUN_TESTS(cmocka_unit_test(lanes_are_added_for_as_long_as_they_help),
          cmocka_unit_test(a_lucky_trial_does_not_add_lanes_for_good),
          cmocka_unit_test(lanes_stay_within_the_limit_and_what_fits),
          cmocka_unit_test(a_shortage_of_units_or_slices_says_nothing_of_the_gpu),
          cmocka_unit_test(a_gpu_that_comes_to_gain_more_is_tried_again),
          cmocka_unit_test(a_device_works_for_its_share_of_the_time_in_short_bursts),
          cmocka_unit_test(time_without_work_is_not_saved_up),
          cmocka_unit_test(every_lane_is_kept_in_work_without_hoarding),
          cmocka_unit_test(one_long_task_does_not_stand_for_the_other_lanes))
