/* Who is woken, and who is left asleep. */
#include <stdlib.h>

#include "server/schedule/waiters.h"
#include "tests/unit/support.h"

#define HOSTS 1000
#define START_MS 1000000

struct crowd {
    struct waiters *waiters;
    struct waiter of_host[HOSTS + 1];
    bool is_parked[HOSTS + 1];
    int woken_count;
    int64_t last_woken;
};

static const struct bundle_file code;
static const struct manifest for_gpus = {
    .format = MANIFEST_FORMAT, .fatbin = &code, .least_arch = 80, .least_driver = 12000};
static const struct appetite gpu = {2, 90, 13000, .gpu_mib = 8192}, fed;

static int set_up(void **state)
{
    struct crowd *crowd = *state = memory_new(1, sizeof *crowd);

    crowd->waiters = waiters_new(100, HOSTS);
    waiters_pass_time(crowd->waiters, START_MS);
    return 0;
}

static int tear_down(void **state)
{
    struct crowd *crowd = *state;

    waiters_close(crowd->waiters);
    assert_int_equal(waiters_count(crowd->waiters), 0);
    waiters_free(crowd->waiters);
    free(crowd);
    return 0;
}

#define WITH_WAITERS(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

static void on_released(struct waiter *waiter)
{
    struct crowd *crowd = waiter->context;

    crowd->is_parked[waiter->host_id] = false;
    crowd->woken_count += waiter->is_woken;
    crowd->last_woken = waiter->host_id;
}

static void park(struct crowd *crowd, int64_t host_id, int64_t generation)
{
    crowd->of_host[host_id] =
        (struct waiter){host_id, generation, START_MS + 50000, on_released, .context = crowd};
    crowd->is_parked[host_id] = true;
    waiters_add(crowd->waiters, &crowd->of_host[host_id]);
}

static void sync_and_park(struct crowd *crowd, int64_t host_id, struct appetite appetite)
{
    park(crowd, host_id, waiters_note_sync(crowd->waiters, host_id, appetite));
}

static void park_all(struct crowd *crowd)
{
    for (int id = 1; id <= HOSTS; id++)
        sync_and_park(crowd, id, gpu);
}

static void offer(struct crowd *crowd, int64_t lane_id, int64_t task_count, bool is_new)
{
    struct offer offer = {lane_id, &for_gpus, GIB, task_count, is_new};

    waiters_announce(crowd->waiters, &(struct news){&offer, .offer_count = 1});
}

static void new_work_wakes_as_many_as_it_has_tasks(void **state)
{
    struct crowd *crowd = *state;

    park_all(crowd);
    offer(crowd, 1, 3, true);
    for (int id = 1; id <= 3; id++) {
        offer(crowd, 1, 3 - id, false);
        sync_and_park(crowd, id, fed);
    }
    waiters_pass_time(crowd->waiters, START_MS + 10000);
    assert_int_equal(crowd->woken_count, 3);
}

static void only_hosts_that_can_run_it_are_woken(void **state)
{
    const struct appetite unfit[] = {fed,
                                     {2, 75, 13000, .gpu_mib = 8192},
                                     {2, 90, 11000, .gpu_mib = 8192},
                                     {2, 90, 13000, .gpu_mib = 512},
                                     {4, 90, 13000, .gpu_mib = 8192},
                                     {2, .cpu_mib = 8192}};
    struct crowd *crowd = *state;

    for (size_t i = 0; i < COUNT_OF(unfit); i++)
        sync_and_park(crowd, (int64_t)i + 1, unfit[i]);
    sync_and_park(crowd, 100, gpu);
    offer(crowd, 1, 1000, true);
    assert_int_equal(crowd->woken_count, 1);
    assert_int_equal(crowd->last_woken, 100);
}

static void work_that_one_host_leaves_wakes_the_next_and_each_only_once(void **state)
{
    struct crowd *crowd = *state;

    park_all(crowd);
    offer(crowd, 1, 1, true);
    for (int id = 1; id <= HOSTS; id++) {
        assert_int_equal(crowd->woken_count, id);
        sync_and_park(crowd, id, gpu);
    }
    waiters_pass_time(crowd->waiters, START_MS + 10000);
    assert_int_equal(crowd->woken_count, HOSTS);
}

static void a_host_that_does_not_come_is_replaced(void **state)
{
    struct crowd *crowd = *state;

    park_all(crowd);
    offer(crowd, 1, 1, true);
    waiters_pass_time(crowd->waiters, START_MS + 4000);
    assert_int_equal(crowd->woken_count, 1);
    waiters_pass_time(crowd->waiters, START_MS + 5000);
    assert_int_equal(crowd->woken_count, 2);
}

static void a_large_batch_wakes_the_whole_fleet_in_waves(void **state)
{
    struct crowd *crowd = *state;

    park_all(crowd);
    offer(crowd, 1, 1000000, true);
    assert_int_equal(crowd->woken_count, 256);
    for (int id = 1; id <= HOSTS; id++)
        waiters_note_sync(crowd->waiters, id, fed);
    assert_int_equal(crowd->woken_count, HOSTS);
}

static void news_between_a_sync_and_a_wait_is_not_lost(void **state)
{
    struct crowd *crowd = *state;
    const int64_t generation = waiters_note_sync(crowd->waiters, 1, gpu);
    int64_t host_id = 2;

    waiters_note_sync(crowd->waiters, 2, fed);
    offer(crowd, 1, 1, true);
    waiters_announce(crowd->waiters,
                     &(struct news){.cancelled_hosts = &host_id, .cancelled_count = 1});
    park(crowd, 1, generation);
    park(crowd, 2, generation);
    park(crowd, 3, 99); /* from before a restart */
    assert_int_equal(crowd->woken_count, 3);
}

static void work_is_not_forgotten_behind_many_other_batches(void **state)
{
    struct crowd *crowd = *state;
    const int64_t generation = waiters_note_sync(crowd->waiters, 1, gpu);
    struct offer too_large = {0, &for_gpus, 100 * GIB, 1, true};

    offer(crowd, 1, 1, true);
    for (too_large.lane_id = 2; too_large.lane_id < 1000; too_large.lane_id++)
        waiters_announce(crowd->waiters, &(struct news){&too_large, .offer_count = 1});
    park(crowd, 1, generation);
    assert_int_equal(crowd->woken_count, 1);
}

static void a_wait_ends_within_a_second_of_its_time(void **state)
{
    struct crowd *crowd = *state;

    sync_and_park(crowd, 1, gpu);
    waiters_pass_time(crowd->waiters, START_MS + 49999);
    assert_true(crowd->is_parked[1]);
    waiters_pass_time(crowd->waiters, START_MS + 51000);
    assert_false(crowd->is_parked[1]);
    assert_int_equal(crowd->woken_count, 0);
}

RUN_TESTS(WITH_WAITERS(new_work_wakes_as_many_as_it_has_tasks),
          WITH_WAITERS(only_hosts_that_can_run_it_are_woken),
          WITH_WAITERS(work_that_one_host_leaves_wakes_the_next_and_each_only_once),
          WITH_WAITERS(a_host_that_does_not_come_is_replaced),
          WITH_WAITERS(a_large_batch_wakes_the_whole_fleet_in_waves),
          WITH_WAITERS(news_between_a_sync_and_a_wait_is_not_lost),
          WITH_WAITERS(work_is_not_forgotten_behind_many_other_batches),
          WITH_WAITERS(a_wait_ends_within_a_second_of_its_time))
