/* Who checks a unit, and how often. */
#include <string.h>

#include "server/schedule/bars.h"
#include "server/schedule/roster.h"
#include "tests/unit/support_fleet.h"

static void submit_adaptive(struct fixture *f, int unit_count)
{
    submit_as(f, (struct batch_row){.name = "b", .quorum = 2, .is_adaptive = true}, 0, unit_count);
}

static int64_t summoned_count(const struct fixture *f)
{
    return count(f, "SELECT count(*) FROM task WHERE is_summoned");
}

static void two_per_cent_of_units_are_audited_on_a_third_established_account(void **state)
{
    struct fixture *f = *state;

    establish(f, 3);
    submit(f, 2, 0, 5000);
    work_together(f, 3);
    assert_int_equal(batch_named(f, "b").valid_count, 5000);
    assert_in_range(summoned_count(f), 70, 130);
    assert_int_equal(count(f, "SELECT count(*) FROM feed WHERE method = 2 AND length(agreed) = 24"),
                     summoned_count(f));
}

static void two_hosts_finish_with_no_audit(void **state)
{
    struct fixture *f = *state;

    submit(f, 2, 0, 600);
    work_together(f, 2);
    assert_int_equal(batch_named(f, "b").state, BATCH_DONE);
    assert_int_equal(count(f, "SELECT count(*) FROM task"), 1200);
}

static void an_audit_does_not_wait_for_a_witness_that_has_gone(void **state)
{
    struct fixture *f = *state;

    establish(f, 3);
    submit(f, 2, 0, 200);
    work_together(f, 2);
    assert_int_not_equal(batch_named(f, "b").state, BATCH_DONE);
    pass_time(f, 2 * STRAGGLER_MS);
    assert_int_equal(batch_named(f, "b").state, BATCH_DONE);
}

static void nobody_but_the_witness_can_take_an_audit(void **state)
{
    struct fixture *f = *state;
    int taken = 0;

    establish(f, 3);
    submit(f, 2, 0, 200);
    work_together(f, 2);
    assert_true(query_script(f->schedule.db, "UPDATE account SET confirmed_count = 99", &err));
    for (int i = 3; i < HOSTS; i++)
        taken += sync_host(f, &f->hosts[i], 4, false);
    assert_int_equal(taken, 0);
    assert_true(work_until_dry(f, &f->hosts[2]) > 0);
    assert_int_equal(batch_named(f, "b").state, BATCH_DONE);
}

static void new_accounts_that_confirm_each_others_nonsense_are_caught(void **state)
{
    struct fixture *f = *state;

    establish(f, 2);
    submit(f, 2, 0, 100);
    f->hosts[2].value = f->hosts[3].value = 7;
    for (int i = 0; i < ESTABLISHED_REPORTS; i++) {
        run_one(f, &f->hosts[2]);
        run_one(f, &f->hosts[3]);
    }
    assert_true(wrong_results(f) > 0);
    work_together(f, 2);
    assert_int_equal(wrong_results(f), 0);
    assert_true(record_of(f, &f->hosts[2]).caught_count && record_of(f, &f->hosts[3]).caught_count);
}

static void in_a_large_batch_nobody_has_a_second_task_before_the_first_is_reported(void **state)
{
    struct fixture *f = *state;

    submit(f, 2, 0, 260);
    sync_host(f, &f->hosts[0], 1, false);
    sync_host(f, &f->hosts[1], 1, false);
    assert_int_equal(f->hosts[1].reply.leases[0].unit_number, 2);
    sync_host(f, &f->hosts[0], 0, true);
    sync_host(f, &f->hosts[2], 1, false);
    assert_int_equal(f->hosts[2].reply.leases[0].unit_number, 1);
    /* At the end of the batch, the unit of the host that is slow waits for it no longer. */
    for (int turn = 0; turn < 300; turn++)
        for (int i = 2; i < 4; i++)
            sync_host(f, &f->hosts[i], 1, f->hosts[i].held_count);
    pass_time(f, 1);
    assert_int_equal(sync_host(f, &f->hosts[0], 1, false), 1);
    assert_int_equal(f->hosts[0].reply.leases[0].unit_number, 2);
}

static void the_second_task_goes_to_another_model_while_there_is_one(void **state)
{
    struct fixture *f = *state;

    f->hosts[0].model = f->hosts[1].model = "common";
    f->hosts[2].model = "rare";
    take_turns(f, 3);
    submit(f, 2, 0, 2);
    assert_int_equal(work_until_dry(f, &f->hosts[0]), 2);
    assert_int_equal(sync_host(f, &f->hosts[1], 1, false), 0);
    run_one(f, &f->hosts[2]);
    pass_time(f, STRAGGLER_MS + 10);
    assert_int_equal(work_until_dry(f, &f->hosts[1]), 1);
    assert_int_equal(batch_named(f, "b").state, BATCH_DONE);
}

static void one_rare_model_does_not_hold_up_the_rest(void **state)
{
    struct fixture *f = *state;

    f->hosts[0].model = f->hosts[1].model = "common";
    f->hosts[2].model = "rare";
    take_turns(f, 3);
    submit(f, 2, 0, 400);
    work_together(f, 2);
    assert_in_range(batch_named(f, "b").valid_count, 300, 399);
}

static void a_proven_device_runs_units_once_but_for_five_per_cent(void **state)
{
    struct fixture *f = *state;

    prove(f, 3);
    submit_adaptive(f, 5000);
    work_together(f, 3);
    assert_int_equal(batch_named(f, "b").valid_count, 5000);
    assert_in_range(count(f, "SELECT count(*) FROM task"), 5210, 5300);
    assert_int_equal(count(f, "SELECT count(*) FROM feed WHERE method = 1"),
                     5000 - summoned_count(f));
}

static void a_device_that_is_not_proven_needs_its_quorum_until_it_is(void **state)
{
    struct fixture *f = *state;

    submit_adaptive(f, 200);
    work_together(f, 2);
    assert_int_equal(batch_named(f, "b").valid_count, 200);
    assert_true(count(f, "SELECT min(seq) FROM feed WHERE method = 1") > PROVEN_REPORTS);
    f->hosts[0].model = "another";
    sync_host(f, &f->hosts[0], 0, false);
    assert_int_equal(count(f, "SELECT streak FROM device WHERE uuid = 'GPU-0'"), 0);
}

static void a_lone_proven_host_is_never_left_unchecked(void **state)
{
    struct fixture *f = *state;

    prove(f, 1);
    submit_adaptive(f, 200);
    work_together(f, 1);
    assert_in_range(batch_named(f, "b").valid_count, 175, 196);
    assert_says(why_it_waits(f), "no_quorum: it needs a second account");
}

static void a_device_that_goes_bad_on_its_last_unit_is_found(void **state)
{
    struct fixture *f = *state;

    prove(f, 4);
    submit_adaptive(f, 12);
    for (int i = 0; i < 3; i++)
        run_one(f, &f->hosts[3]);
    f->hosts[3].is_wrong = true;
    run_one(f, &f->hosts[3]);
    work_together(f, 3);
    assert_int_equal(batch_named(f, "b").state, BATCH_DONE);
    assert_int_equal(wrong_results(f), 0);
    assert_int_equal(record_of(f, &f->hosts[3]).caught_count, 1);
    assert_true(count(f, "SELECT count(*) FROM feed WHERE event = 'withdrawn'") > 0);
}

static void only_the_accounts_that_a_batch_names_run_it_or_audit_it(void **state)
{
    struct fixture *f = *state;

    establish(f, 4);
    struct opening opening = {fill(f, (struct batch_row){.name = "b", .quorum = 2}, 0, 300),
                              .unit_count = 300};
    assert_true(db_batch_add_accounts(f->schedule.db, opening.submission_id,
                                      &(struct account_set){2, {1, 4}}, &err));
    end_change(f, submission_open(&f->schedule, &opening, &err));
    pass_time(f, LEASE_MS);
    work_together(f, 3);
    assert_says(why_it_waits(f), "a second account to make a quorum of 2; only the accounts");
    work_together(f, 4);
    assert_int_equal(batch_named(f, "b").state, BATCH_DONE);
    assert_int_equal(count(f, "SELECT count(*) FROM task WHERE account_id NOT IN (1, 4)"), 0);
}

static void an_account_that_passes_units_up_is_audited_that_much_more(void **state)
{
    struct fixture *f = *state;
    struct record record = {.allowance = 4};

    (void)f;
    for (int i = 0; i < 1000; i++)
        standing_learn(&record, &(struct conduct){.agreed_count = 1, .errored_count = 3}, 0);
    assert_in_range(standing_suspicion(&record), 295, 305);
    standing_learn(&record, &(struct conduct){.agreed_count = 500}, 0);
    assert_int_equal(standing_suspicion(&record), 0);
}

static bool is_any(const void *context, const struct candidate *candidate)
{
    (void)context;
    (void)candidate;
    return true;
}

static void witnesses_are_drawn_from_4096_accounts_for_each_kind_of_device(void **state)
{
    struct roster *roster = roster_new();
    struct dice dice = {0};
    struct candidate *drawn;
    int counts[2] = {0};

    (void)state;
    for (int i = 0; i < 2 * 4097; i++)
        roster_enlist(roster,
                      &(struct candidate){.device_id = i + 1,
                                          .host.origin.account_id = i / 2 + 1,
                                          .device.kind = i % 2 ? DEVICE_CUDA : DEVICE_CPU,
                                          .standing = STANDING_ESTABLISHED,
                                          .until_clock = 2},
                      1);
    while ((drawn = roster_draw(roster, ROLL_WITNESSES, &dice, 1, is_any, NULL))) {
        counts[drawn->device.kind == DEVICE_CUDA]++;
        drawn->until_clock = 0;
    }
    assert_int_equal(counts[0], 4096);
    assert_int_equal(counts[1], 4096);
    roster_free(roster);
}

RUN_TESTS(cmocka_unit_test(witnesses_are_drawn_from_4096_accounts_for_each_kind_of_device),
          WITH_PROJECT(two_per_cent_of_units_are_audited_on_a_third_established_account),
          WITH_PROJECT(two_hosts_finish_with_no_audit),
          WITH_PROJECT(an_audit_does_not_wait_for_a_witness_that_has_gone),
          WITH_PROJECT(nobody_but_the_witness_can_take_an_audit),
          WITH_PROJECT(new_accounts_that_confirm_each_others_nonsense_are_caught),
          WITH_PROJECT(in_a_large_batch_nobody_has_a_second_task_before_the_first_is_reported),
          WITH_PROJECT(the_second_task_goes_to_another_model_while_there_is_one),
          WITH_PROJECT(one_rare_model_does_not_hold_up_the_rest),
          WITH_PROJECT(a_proven_device_runs_units_once_but_for_five_per_cent),
          WITH_PROJECT(a_device_that_is_not_proven_needs_its_quorum_until_it_is),
          WITH_PROJECT(a_lone_proven_host_is_never_left_unchecked),
          WITH_PROJECT(a_device_that_goes_bad_on_its_last_unit_is_found),
          WITH_PROJECT(only_the_accounts_that_a_batch_names_run_it_or_audit_it),
          WITH_PROJECT(an_account_that_passes_units_up_is_audited_that_much_more))
