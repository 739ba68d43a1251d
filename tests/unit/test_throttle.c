/* The arithmetic of a shared rate limit, on a made-up clock. */
#include "common/thread.h"
#include "common/throttle.h"
#include "tests/unit/support.h"

#define SECOND_NS INT64_C(1000000000)
#define START_NS (1000 * SECOND_NS)
#define BOOKINGS 200000

static void no_limit_lets_everything_through_at_once(void **state)
{
    struct throttle unset = {0}, lifted = {0}, negative = {0};
    struct throttle *const all[] = {NULL, &unset, &lifted, &negative};

    (void)state;
    throttle_set(&lifted, 1);
    throttle_book(&lifted, 1, START_NS);
    throttle_set(&lifted, 0);
    throttle_set(&negative, -5);
    for (size_t i = 0; i < COUNT_OF(all); i++) {
        const struct throttle_turn turn = throttle_book(all[i], GIB, START_NS);

        assert_int_equal(turn.size_bytes, GIB);
        assert_int_equal(turn.at_ns, START_NS);
    }
}

static void ten_transfers_share_a_limit_evenly_and_none_waits_long(void **state)
{
    int64_t ready_ns[10], moved_bytes[10] = {0};
    struct throttle throttle = {0};

    (void)state;
    throttle_set(&throttle, 8000);
    for (int i = 0; i < 10; i++)
        ready_ns[i] = START_NS;
    for (int i = 0; ready_ns[i] < START_NS + 100 * SECOND_NS; i = (i + 1) % 10) {
        const struct throttle_turn turn = throttle_book(&throttle, 64 * KIB, ready_ns[i]);

        assert_true(turn.at_ns - ready_ns[i] < 2 * SECOND_NS);
        ready_ns[i] = GREATER(ready_ns[i], turn.at_ns);
        moved_bytes[i] += turn.size_bytes;
    }
    for (int i = 0; i < 10; i++)
        assert_in_range(moved_bytes[i], 80000, 82000);
}

static void a_long_rest_earns_only_a_short_burst(void **state)
{
    const int64_t later_ns = START_NS + 3600 * SECOND_NS;
    struct throttle throttle = {0};
    int64_t burst_bytes = 0;

    (void)state;
    throttle_set(&throttle, 8000);
    throttle_book(&throttle, 100, START_NS);
    while (throttle_book(&throttle, 100, later_ns).at_ns <= later_ns)
        burst_bytes += 100;
    assert_int_equal(burst_bytes, 2000);
}

static void a_new_limit_drops_the_queue_and_the_same_limit_keeps_it(void **state)
{
    struct throttle throttle = {0};

    (void)state;
    throttle_set(&throttle, 1);
    for (int i = 0; i < 100; i++)
        assert_int_equal(throttle_book(&throttle, KIB, START_NS).size_bytes, 1);
    throttle_set(&throttle, 1);
    const struct throttle_turn queued = throttle_book(&throttle, KIB, START_NS);
    assert_true(queued.at_ns > START_NS + 100 * SECOND_NS);
    throttle_set(&throttle, MIB);
    assert_int_not_equal(queued.bytes_per_second, throttle_get(&throttle));
    assert_true(throttle_book(&throttle, KIB, START_NS).at_ns <= START_NS);
}

static void the_largest_limit_does_not_overflow(void **state)
{
    struct throttle throttle = {0};

    (void)state;
    throttle_set(&throttle, INT64_MAX);
    const struct throttle_turn turn = throttle_book(&throttle, INT64_MAX, START_NS);
    assert_true(turn.size_bytes >= GIB);
    assert_int_equal(turn.at_ns, START_NS - SECOND_NS / 8);
}

static void *book_many(void *throttle)
{
    for (int i = 0; i < BOOKINGS; i++)
        throttle_book(throttle, 1, START_NS);
    return NULL;
}

static void threads_lose_none_of_each_others_bookings(void **state)
{
    struct throttle throttle = {0};
    pthread_t threads[4];

    (void)state;
    throttle_set(&throttle, 1000);
    const int64_t first_ns = throttle_book(&throttle, 1, START_NS).at_ns;
    for (int i = 0; i < 4; i++)
        threads[i] = thread_start(book_many, &throttle);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(throttle_book(&throttle, 1, START_NS).at_ns - first_ns,
                     (4 * BOOKINGS + 1) * (SECOND_NS / 1000));
}

RUN_TESTS(cmocka_unit_test(no_limit_lets_everything_through_at_once),
          cmocka_unit_test(ten_transfers_share_a_limit_evenly_and_none_waits_long),
          cmocka_unit_test(a_long_rest_earns_only_a_short_burst),
          cmocka_unit_test(a_new_limit_drops_the_queue_and_the_same_limit_keeps_it),
          cmocka_unit_test(the_largest_limit_does_not_overflow),
          cmocka_unit_test(threads_lose_none_of_each_others_bookings))
