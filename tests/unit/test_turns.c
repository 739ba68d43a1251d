/* Fair share and priorities, in simulated time. */
#include "tests/unit/support_schedule.h"

static void submit_by(struct fixture *f, const char *name, int account, int priority, int units)
{
    struct batch_row batch = {.account_id = account, .quorum = 1, .priority = priority};

    text_copy_printable(batch.name, sizeof batch.name, name);
    submit_as(f, batch, 0, units);
}

/* One device runs tasks for that long. Those of "slow" take ten times what the others do. */
static void run_for(struct fixture *f, int64_t duration_ms)
{
    const int64_t until_clock = f->schedule.now_clock + duration_ms;
    struct host *host = &f->hosts[0];

    while (f->schedule.now_clock < until_clock && sync_host(f, host, 1, false)) {
        host->run_ms = text_equal(host->reply.leases[0].batch, "slow") ? 500 : 50;
        pass_time(f, host->run_ms);
        sync_host(f, host, 0, true);
    }
}

static void a_small_batch_passes_a_large_one_at_once(void **state)
{
    struct fixture *f = *state;

    submit_by(f, "large", 1, 0, 5000);
    run_for(f, 10000);
    const int64_t before = batch_named(f, "large").valid_count;
    submit_by(f, "small", 1, 0, 20);
    run_for(f, 1000);
    assert_int_equal(batch_named(f, "small").state, BATCH_DONE);
    assert_int_equal(batch_named(f, "large").valid_count, before);
}

static void submitters_share_device_time_and_not_tasks(void **state)
{
    struct fixture *f = *state;

    submit_by(f, "slow", 1, 0, 1000);
    submit_by(f, "quick", 2, 0, 5000);
    run_for(f, 100000);
    assert_in_range(batch_named(f, "slow").valid_count, 95, 105);
    assert_in_range(batch_named(f, "quick").valid_count, 950, 1050);
}

static void more_batches_and_higher_priorities_win_a_submitter_no_more_time(void **state)
{
    struct fixture *f = *state;

    for (int i = 0; i < 10; i++)
        submit_by(f, word_printf("many%d", i).text, 1, 1000, 500);
    submit_by(f, "one", 2, 0, 1000);
    run_for(f, 50000);
    assert_in_range(batch_named(f, "one").valid_count, 490, 510);
    for (int i = 0; i < 10; i++)
        assert_in_range(batch_named(f, word_printf("many%d", i).text).valid_count, 45, 55);
}

static void a_higher_priority_is_served_until_it_has_no_more(void **state)
{
    struct fixture *f = *state;

    submit_by(f, "low", 1, -1, 100);
    submit_by(f, "usual", 1, 0, 100);
    submit_by(f, "high", 1, 5, 100);
    run_for(f, 7500);
    assert_int_equal(batch_named(f, "high").valid_count, 100);
    assert_int_equal(batch_named(f, "usual").valid_count, 50);
    assert_int_equal(batch_named(f, "low").valid_count, 0);
}

static void time_that_was_used_long_ago_is_forgiven(void **state)
{
    struct fixture *f = *state;

    submit_by(f, "early", 1, 0, 2000);
    run_for(f, 50000);
    pass_time(f, INT64_C(86400000));
    submit_by(f, "late", 2, 0, 2000);
    run_for(f, 10000);
    assert_in_range(batch_named(f, "late").valid_count, 95, 105);
}

static void tasks_that_are_still_out_count_against_their_submitter(void **state)
{
    struct fixture *f = *state;

    submit_by(f, "first", 1, 0, 100);
    submit_by(f, "second", 2, 0, 100);
    for (int i = 0; i < HOSTS; i++)
        sync_host(f, &f->hosts[i], 1, false);
    assert_int_equal(batch_named(f, "first").leased_count, HOSTS / 2);
}

static void a_claim_of_more_time_than_has_passed_is_not_believed(void **state)
{
    struct fixture *f = *state;

    submit_by(f, "victim", 1, 0, 1000);
    f->hosts[1].run_ms = INT64_C(1) << 39;
    sync_host(f, &f->hosts[1], 1, false);
    sync_host(f, &f->hosts[1], 0, true);
    submit_by(f, "rival", 2, 0, 1000);
    run_for(f, 10000);
    assert_in_range(batch_named(f, "victim").valid_count, 95, 105);
}

RUN_TESTS(WITH_PROJECT(a_small_batch_passes_a_large_one_at_once),
          WITH_PROJECT(submitters_share_device_time_and_not_tasks),
          WITH_PROJECT(more_batches_and_higher_priorities_win_a_submitter_no_more_time),
          WITH_PROJECT(a_higher_priority_is_served_until_it_has_no_more),
          WITH_PROJECT(time_that_was_used_long_ago_is_forgiven),
          WITH_PROJECT(tasks_that_are_still_out_count_against_their_submitter),
          WITH_PROJECT(a_claim_of_more_time_than_has_passed_is_not_believed))
