/* Who is blamed for what, and what follows: withdrawals, probation, credit. */
#include <string.h>

#include "server/schedule/bars.h"
#include "tests/unit/support_fleet.h"

static int64_t withdrawn_count(const struct fixture *f)
{
    return count(f, "SELECT count(*) FROM feed WHERE event = 'withdrawn'");
}

static void assert_nobody_is_blamed(const struct fixture *f)
{
    assert_int_equal(
        count(f, "SELECT sum(caught_count + fault_count + probation_left) FROM device"), 0);
    assert_int_equal(withdrawn_count(f), 0);
}

/* Host 3 lies about one unit of a new batch. */
static void catch_a_liar(struct fixture *f)
{
    submit_as(f, (struct batch_row){.name = "bait", .quorum = 2}, 0, 1);
    f->hosts[3].is_wrong = true;
    run_one(f, &f->hosts[3]);
    f->hosts[3].is_wrong = false;
    work_together(f, 3);
    assert_int_equal(record_of(f, &f->hosts[3]).caught_count, 1);
}

static void catching_one_liar_undoes_its_work_and_exposes_its_friend(void **state)
{
    struct fixture *f = *state;

    establish(f, 5);
    submit(f, 2, 0, 6);
    f->hosts[3].value = f->hosts[4].value = 7;
    for (int i = 0; i < 6; i++) {
        run_one(f, &f->hosts[3]);
        run_one(f, &f->hosts[4]);
    }
    assert_int_equal(batch_named(f, "b").state, BATCH_DONE);
    assert_int_equal(wrong_results(f), 6);
    catch_a_liar(f);
    assert_int_equal(withdrawn_count(f), 6);
    assert_int_equal(batch_named(f, "b").state, BATCH_DONE);
    assert_int_equal(wrong_results(f), 0);
    assert_true(record_of(f, &f->hosts[4]).caught_count > 0);
    assert_int_equal(count(f, "SELECT sum(credit) FROM account WHERE id > 3"), 0);
    assert_int_equal(count(f, "SELECT sum(credit) FROM account"),
                     count(f, "SELECT count(*) FROM task WHERE state = 'agreed'"));
}

static void a_result_of_a_cancelled_batch_is_withdrawn_and_not_run_again(void **state)
{
    struct fixture *f = *state;

    establish(f, 4);
    submit(f, 1, 0, 2);
    run_one(f, &f->hosts[3]);
    control(f, CONTROL_CANCEL);
    catch_a_liar(f);
    assert_int_equal(withdrawn_count(f), 1);
    assert_int_equal(batch_named(f, "b").valid_count, 0);
    assert_int_equal(batch_named(f, "b").state, BATCH_CANCELLED);
}

static void a_caught_device_is_always_checked_until_it_has_earned_its_way_back(void **state)
{
    struct fixture *f = *state;
    struct host *liar = &f->hosts[3];

    establish(f, 4);
    catch_a_liar(f);
    submit_as(f, (struct batch_row){.name = "unchecked", .quorum = 1}, 0, 500);
    assert_int_equal(sync_host(f, liar, 4, false), 0);
    assert_says(liar->reply.notice, "is on probation, because it has given a wrong result");
    assert_true(try_control(f, "unchecked", CONTROL_PAUSE));
    submit(f, 2, 0, 100);
    assert_int_equal(sync_host(f, liar, 4, false), 1);
    work_together(f, 4);
    assert_int_equal(count(f, "SELECT count(*) FROM task WHERE suspicion > 1000 AND unit_id NOT IN "
                              "(SELECT unit_id FROM task WHERE is_summoned)"),
                     0);
    assert_in_range(count(f, "SELECT count(*) FROM task WHERE suspicion > 1000"), 20, 25);
    assert_string_equal(liar->reply.notice, "");
    assert_true(try_control(f, "unchecked", CONTROL_RESUME));
    assert_true(sync_host(f, liar, 4, false) > 0);
}

static void a_host_cannot_shop_for_units_by_returning_them(void **state)
{
    struct fixture *f = *state;
    struct host *shopper = &f->hosts[0];

    submit(f, 2, 0, 1000);
    shopper->outcome = OUTCOME_RETURNED;
    for (int i = 0; i < 2000; i++)
        sync_host(f, shopper, 4, shopper->held_count);
    assert_in_range(count(f, "SELECT count(*) FROM task"), 64, 80);
    assert_says(shopper->reply.notice, "keeps failing tasks or handing them back");
    assert_says(why_it_waits(f), "probation keeps 1 device from work for 60 s");
    end_change(f, bars_pardon(&f->schedule, shopper->id, &err));
    assert_int_equal(sync_host(f, shopper, 4, false), 1);
}

static void a_device_that_fails_what_others_run_is_put_on_probation_and_recovers(void **state)
{
    struct fixture *f = *state;
    struct host *broken = &f->hosts[2];

    submit(f, 2, 0, 60);
    broken->outcome = OUTCOME_ERRORED;
    work_together(f, 3);
    assert_int_equal(batch_named(f, "b").valid_count, 60);
    assert_in_range(count(f, "SELECT count(*) FROM task WHERE state = 'errored'"), 4, 10);
    assert_true(record_of(f, broken).probation_left > 0);
    broken->outcome = OUTCOME_DONE;
    pass_time(f, 3600000);
    submit_as(f, (struct batch_row){.name = "later", .quorum = 2}, 0, 60);
    work_together(f, 3);
    assert_int_equal(record_of(f, broken).probation_left, 0);
}

static void units_that_fail_everywhere_cost_hosts_nothing(void **state)
{
    struct fixture *f = *state;

    establish(f, 3);
    submit(f, 2, 0, 300);
    for (int i = 0; i < 3; i++)
        f->hosts[i].outcome = OUTCOME_ERRORED;
    work_together(f, 3);
    assert_int_equal(batch_named(f, "b").failed_count, 300);
    assert_nobody_is_blamed(f);
}

static void devices_that_differ_by_rounding_hold_the_batch_and_are_not_blamed(void **state)
{
    struct fixture *f = *state;

    establish(f, 4);
    submit(f, 2, 0, 1000);
    for (int i = 0; i < 4; i++)
        f->hosts[i].value = i ? 1 : 1.00003;
    work_together(f, 4);
    assert_true(count(f, "SELECT count(*) FROM task") < 100);
    assert_says(why_it_waits(f), "held: it is held, because devices keep disagreeing");
    assert_says(why_it_waits(f), "passed with \"rtol\": 3e-05 on");
    assert_says(batch_named(f, "b").last_problem, "a difference of 3e-05");
    control(f, CONTROL_RESUME);
    work_together(f, 4);
    assert_int_equal(batch_named(f, "b").valid_count, 1000);
    assert_nobody_is_blamed(f);
}

static void an_app_that_gives_each_model_its_own_answer_is_held_too(void **state)
{
    struct fixture *f = *state;

    for (int i = 0; i < 4; i++) {
        f->hosts[i].model = i ? "common" : "rare";
        f->hosts[i].value = i ? 1 : 2;
    }
    establish(f, 4);
    submit(f, 2, 0, 1000);
    work_together(f, 4);
    assert_int_equal(batch_named(f, "b").state, BATCH_HELD);
    assert_nobody_is_blamed(f);
}

static void an_app_that_never_gives_one_answer_twice_is_held_too(void **state)
{
    struct fixture *f = *state;

    establish(f, HOSTS);
    submit(f, 2, 0, 1000);
    for (int i = 0; i < HOSTS; i++)
        f->hosts[i].value = i;
    work_together(f, HOSTS);
    assert_int_equal(batch_named(f, "b").state, BATCH_HELD);
    assert_nobody_is_blamed(f);
}

static void three_hosts_finish_though_one_is_always_wrong(void **state)
{
    struct fixture *f = *state;

    take_turns(f, 3);
    submit(f, 2, 0, 300);
    f->hosts[0].is_wrong = true;
    work_together(f, 3);
    assert_int_equal(batch_named(f, "b").valid_count, 300);
    assert_int_equal(wrong_results(f), 0);
}

static void two_hosts_that_differ_say_so_and_a_referee_settles_it(void **state)
{
    struct fixture *f = *state;

    submit(f, 2, 0, 2);
    f->hosts[0].is_wrong = true;
    work_together(f, 2);
    assert_says(why_it_waits(f), "it needs a third account to settle unit 1, or a referee");
    assert_nobody_is_blamed(f);
    end_change(f, bars_set_referee(&f->schedule, f->hosts[1].id, true, &err));
    work_together(f, 2);
    assert_int_equal(batch_named(f, "b").valid_count, 2);
    assert_int_equal(wrong_results(f), 0);
    assert_true(record_of(f, &f->hosts[0]).caught_count > 0);
}

static void new_accounts_alone_cannot_fail_a_unit_by_disagreeing(void **state)
{
    struct fixture *f = *state;

    submit(f, 2, 0, 1);
    for (int i = 0; i < 5; i++) {
        f->hosts[i].is_wrong = true;
        run_one(f, &f->hosts[i]);
    }
    assert_int_equal(sync_host(f, &f->hosts[5], 1, false), 0);
    assert_says(why_it_waits(f), "no_witness: the reports of unit 1 conflict");
    end_change(f, bars_set_referee(&f->schedule, f->hosts[5].id, true, &err));
    sync_host(f, &f->hosts[5], 1, false);
    pass_time(f, 1);
    run_one(f, &f->hosts[5]);
    assert_int_equal(batch_named(f, "b").valid_count, 1);
    assert_int_equal(wrong_results(f), 0);
}

static void barring_a_model_withdraws_what_its_cards_confirmed_for_each_other(void **state)
{
    struct fixture *f = *state;
    struct bar_row bar = {.suspects.model = "FAULTY", .reason = "bad sums"};

    submit(f, 2, 0, 300);
    for (int i = 0; i < 4; i++) {
        f->hosts[i].model = i < 2 ? "Faulty" : "Sound";
        f->hosts[i].value = i < 2;
    }
    work_together(f, 2);
    assert_int_equal(wrong_results(f), 300);
    end_change(f, bars_add(&f->schedule, &bar, &err));
    work_together(f, 2);
    assert_int_equal(withdrawn_count(f), 300);
    assert_says(f->hosts[0].reply.notice, "the operator has barred it, saying: bad sums");
    assert_says(why_it_waits(f), "the operator has barred 2 devices");
    work_together(f, 4);
    assert_int_equal(batch_named(f, "b").valid_count, 300);
    assert_int_equal(wrong_results(f), 0);
    end_change(f, bars_lift(&f->schedule, bar.id, &err));
    submit_as(f, (struct batch_row){.name = "later", .quorum = 2}, 0, 1);
    assert_int_equal(sync_host(f, &f->hosts[0], 1, false), 1);
}

static void credit_comes_with_validation_and_no_claim_raises_it(void **state)
{
    struct fixture *f = *state;

    submit_as(f, (struct batch_row){.name = "b", .quorum = 2, .credit = 5}, 0, 3);
    f->hosts[0].run_ms = 4000;
    f->hosts[0].memory_bytes = 1000 * GIB;
    assert_int_equal(work_until_dry(f, &f->hosts[0]), 3);
    assert_int_equal(record_of(f, &f->hosts[0]).account.credit, 0);
    work_together(f, 2);
    assert_true(f->hosts[0].reply.credit == 15 && f->hosts[1].reply.credit == 15);
}

static void take_many_turns(struct fixture *f, int host_count, int count)
{
    for (int i = 0; i < count; i++)
        take_turns(f, host_count);
}

static void replace_host(struct fixture *f, struct host *host, int64_t account_id)
{
    host->number = host->held_count = 0;
    assert_true(db_host_add(f->schedule.db, account_id, "", 1, &host->id, &err));
}

static void a_new_host_for_each_lie_does_not_shed_a_catch(void **state)
{
    struct fixture *f = *state;

    establish(f, 4);
    submit(f, 2, 0, 600);
    f->hosts[4].value = f->hosts[5].value = 7;
    for (int i = 0; i < 200; i++) {
        struct host *liar = &f->hosts[4 + i % 2];

        replace_host(f, liar, 5 + i % 2);
        run_one(f, liar);
        if (i % 10 == 9)
            take_many_turns(f, 4, 4);
    }
    work_together(f, 4);
    assert_int_equal(batch_named(f, "b").valid_count, 600);
    assert_int_equal(wrong_results(f), 0);
    assert_int_equal(count(f, "SELECT sum(credit) FROM account WHERE id > 4"), 0);
}

static void one_bad_device_does_not_undo_the_proven_work_of_its_account(void **state)
{
    struct fixture *f = *state;

    assert_true(query_script(f->schedule.db, "UPDATE host SET account_id = 4 WHERE id = 5", &err));
    prove(f, 5);
    submit(f, 1, 0, 10);
    work_until_dry(f, &f->hosts[4]);
    catch_a_liar(f);
    assert_int_equal(withdrawn_count(f), 0);
}

static void a_burst_of_small_lies_does_not_hold_a_batch(void **state)
{
    struct fixture *f = *state;

    for (int i = 0; i < HOSTS; i++)
        f->hosts[i].value = i < 4 ? 1000 : 1000.5;
    establish(f, 5);
    submit(f, 2, 0, 1000);
    /* First a new account; later, an established one that does a fifth of the work. */
    for (int i = 0; i < 30; i++)
        run_one(f, &f->hosts[5]);
    take_many_turns(f, 4, 100);
    work_together(f, 5);
    assert_int_equal(batch_named(f, "b").state, BATCH_DONE);
}

static void a_liar_that_claims_other_hardware_is_excused_only_for_a_while(void **state)
{
    struct fixture *f = *state;

    for (int i = 0; i < 4; i++)
        f->hosts[i].model = i % 2 ? "one" : "two";
    prove(f, 5);
    submit(f, 2, 0, 200);
    f->hosts[4].is_wrong = true;
    work_together(f, 5);
    try_control(f, "b", CONTROL_RESUME);
    work_together(f, 5);
    assert_true(record_of(f, &f->hosts[4]).caught_count > 0);
    assert_true(count(f, "SELECT count(*) FROM task WHERE state = 'disagreed'") < 16);
}

static void a_model_that_has_agreed_with_another_is_no_excuse(void **state)
{
    struct fixture *f = *state;

    for (int i = 0; i < 4; i++)
        f->hosts[i].model = i < 3 ? "card 1" : "card 2";
    establish(f, 4);
    submit(f, 2, 0, 2);
    run_one(f, &f->hosts[3]);
    run_one(f, &f->hosts[0]);
    f->hosts[3].is_wrong = true;
    run_one(f, &f->hosts[3]);
    work_together(f, 3);
    assert_int_equal(record_of(f, &f->hosts[3]).caught_count, 1);
}

static void two_hosts_that_fail_everything_fail_no_unit(void **state)
{
    struct fixture *f = *state;

    establish(f, 5);
    submit(f, 2, 0, 200);
    f->hosts[4].outcome = f->hosts[5].outcome = OUTCOME_ERRORED;
    for (int i = 0; i < 200; i++)
        sync_host(f, &f->hosts[4 + i % 2], 1, f->hosts[4 + i % 2].held_count > 0);
    work_together(f, HOSTS);
    assert_int_equal(batch_named(f, "b").valid_count, 200);
    assert_true(record_of(f, &f->hosts[4]).probation_left > 0);
}

static void a_referee_that_once_handed_the_unit_back_is_asked_again(void **state)
{
    struct fixture *f = *state;

    establish(f, 2);
    submit(f, 2, 0, 1);
    f->hosts[2].outcome = OUTCOME_RETURNED;
    run_one(f, &f->hosts[2]);
    f->hosts[2].outcome = OUTCOME_DONE;
    f->hosts[1].is_wrong = true;
    for (int i = 0; i < 4; i += 1 + (i == 1))
        run_one(f, &f->hosts[i]);
    end_change(f, bars_set_referee(&f->schedule, f->hosts[2].id, true, &err));
    work_together(f, 4);
    assert_int_equal(batch_named(f, "b").state, BATCH_DONE);
}

static void a_slow_third_host_is_waited_for_whatever_its_number(void **state)
{
    struct fixture *f = *state;
    struct host *third = &f->hosts[4];

    submit(f, 2, 0, 50);
    f->hosts[1].is_wrong = true;
    for (int i = 0; i < 120; i++) {
        take_many_turns(f, 2, 3);
        sync_host(f, third, 1, third->held_count > 0);
    }
    assert_int_equal(batch_named(f, "b").state, BATCH_DONE);
}

static void lifting_a_bar_stops_its_withdrawals(void **state)
{
    struct fixture *f = *state;
    struct bar_row bar = {.suspects.host_id = 1};

    submit(f, 2, 0, 10);
    work_together(f, 2);
    end_change(f, bars_add(&f->schedule, &bar, &err) && bars_lift(&f->schedule, bar.id, &err));
    pass_time(f, 1);
    assert_int_equal(withdrawn_count(f), 0);
}

static void a_bar_does_not_leave_an_adaptive_result_to_the_barred_ones_partner(void **state)
{
    struct fixture *f = *state;

    submit_as(f, (struct batch_row){.name = "b", .quorum = 2, .is_adaptive = true}, 0, 45);
    f->hosts[4].value = f->hosts[5].value = 7;
    work_until_dry(f, &f->hosts[4]);
    work_until_dry(f, &f->hosts[5]);
    assert_int_equal(wrong_results(f), 45);
    end_change(f, bars_add(&f->schedule, &(struct bar_row){.suspects.host_id = 5}, &err));
    work_together(f, 4);
    assert_int_equal(batch_named(f, "b").valid_count, 45);
    assert_int_equal(wrong_results(f), 0);
    assert_int_equal(record_of(f, &f->hosts[4]).streak, 0);
}

RUN_TESTS(WITH_PROJECT(catching_one_liar_undoes_its_work_and_exposes_its_friend),
          WITH_PROJECT(a_result_of_a_cancelled_batch_is_withdrawn_and_not_run_again),
          WITH_PROJECT(a_caught_device_is_always_checked_until_it_has_earned_its_way_back),
          WITH_PROJECT(a_host_cannot_shop_for_units_by_returning_them),
          WITH_PROJECT(a_device_that_fails_what_others_run_is_put_on_probation_and_recovers),
          WITH_PROJECT(units_that_fail_everywhere_cost_hosts_nothing),
          WITH_PROJECT(devices_that_differ_by_rounding_hold_the_batch_and_are_not_blamed),
          WITH_PROJECT(an_app_that_gives_each_model_its_own_answer_is_held_too),
          WITH_PROJECT(an_app_that_never_gives_one_answer_twice_is_held_too),
          WITH_PROJECT(three_hosts_finish_though_one_is_always_wrong),
          WITH_PROJECT(two_hosts_that_differ_say_so_and_a_referee_settles_it),
          WITH_PROJECT(new_accounts_alone_cannot_fail_a_unit_by_disagreeing),
          WITH_PROJECT(barring_a_model_withdraws_what_its_cards_confirmed_for_each_other),
          WITH_PROJECT(credit_comes_with_validation_and_no_claim_raises_it),
          WITH_PROJECT(a_new_host_for_each_lie_does_not_shed_a_catch),
          WITH_PROJECT(one_bad_device_does_not_undo_the_proven_work_of_its_account),
          WITH_PROJECT(a_burst_of_small_lies_does_not_hold_a_batch),
          WITH_PROJECT(a_liar_that_claims_other_hardware_is_excused_only_for_a_while),
          WITH_PROJECT(a_model_that_has_agreed_with_another_is_no_excuse),
          WITH_PROJECT(two_hosts_that_fail_everything_fail_no_unit),
          WITH_PROJECT(a_referee_that_once_handed_the_unit_back_is_asked_again),
          WITH_PROJECT(a_slow_third_host_is_waited_for_whatever_its_number),
          WITH_PROJECT(lifting_a_bar_stops_its_withdrawals),
          WITH_PROJECT(a_bar_does_not_leave_an_adaptive_result_to_the_barred_ones_partner))
