/* A batch's life: its trial, its tail, and what its submitter can do to it. */
#include "server/schedule/bars.h"
#include "server/schedule/recall.h"
#include "server/schedule/trial.h"
#include "tests/unit/support_schedule.h"

static void submit_for_trial(struct fixture *f, int quorum, int large, int units)
{
    submit_as(f, (struct batch_row){.name = "b", .quorum = quorum, .trial_units = 1}, large, units);
}

static int fail_all(struct fixture *f, struct host *host)
{
    host->outcome = OUTCOME_ERRORED;
    const int done = work_until_dry(f, host);
    host->outcome = OUTCOME_DONE;
    return done;
}

static void take_all(struct fixture *f, struct host *host)
{
    while (sync_host(f, host, 100, false))
        continue;
}

static void a_typo_fails_a_few_units_and_holds_the_batch(void **state)
{
    struct fixture *f = *state;

    submit_for_trial(f, 2, 0, 1000);
    assert_int_equal(fail_all(f, &f->hosts[0]), TRIAL_UNITS);
    assert_int_equal(batch_named(f, "b").state, BATCH_RUNNING);
    assert_int_equal(fail_all(f, &f->hosts[1]), TRIAL_UNITS);
    assert_int_equal(batch_named(f, "b").state, BATCH_HELD);
    assert_string_equal(batch_named(f, "b").last_problem, "unit 1000 failed on a host: trouble");
    pass_time(f, 2 * TRIAL_PATIENCE_MS);
    assert_int_equal(sync_host(f, &f->hosts[2], 1, false), 0);
}

static void one_broken_host_cannot_hold_a_batch(void **state)
{
    struct fixture *f = *state;

    submit_for_trial(f, 2, 0, 100);
    fail_all(f, &f->hosts[0]);
    pass_time(f, 2 * TRIAL_PATIENCE_MS);
    assert_int_equal(batch_named(f, "b").trial_units, TRIAL_UNITS);
    assert_int_equal(work_until_dry(f, &f->hosts[1]), 100);
    assert_int_equal(work_until_dry(f, &f->hosts[2]), 100);
    assert_int_equal(batch_named(f, "b").valid_count, 100);
}

static void a_trial_includes_each_size_of_unit(void **state)
{
    struct fixture *f = *state;

    submit_for_trial(f, 1, 999, 1000);
    assert_int_equal(work_until_dry(f, &f->hosts[0]), 1);
    assert_int_equal(batch_named(f, "b").trial_units, 0);
}

static void hosts_that_never_finish_cannot_keep_a_batch_on_trial(void **state)
{
    struct fixture *f = *state;

    submit_for_trial(f, 1, 0, 100);
    f->hosts[3].outcome = OUTCOME_RETURNED;
    sync_host(f, &f->hosts[3], 1, false);
    sync_host(f, &f->hosts[3], 0, true);
    take_all(f, &f->hosts[0]);
    take_all(f, &f->hosts[1]);
    assert_int_equal(sync_host(f, &f->hosts[2], 1, false), 0);
    pass_time_holding(f, STRAGGLER_MS + 1);
    assert_int_equal(work_until_dry(f, &f->hosts[2]), 100 - TRIAL_UNITS);
}

static void long_tasks_end_the_trial_by_running_without_trouble(void **state)
{
    struct fixture *f = *state;

    f->schedule.policy.deadline_ms = f->schedule.policy.straggler_ms = 10 * TRIAL_PATIENCE_MS;
    submit_for_trial(f, 1, 0, 100);
    pass_time(f, 2 * TRIAL_PATIENCE_MS);
    f->hosts[0].outcome = OUTCOME_RETURNED; /* which says nothing of the batch */
    sync_host(f, &f->hosts[0], 1, false);
    sync_host(f, &f->hosts[0], 1, true);
    pass_time_holding(f, TRIAL_PATIENCE_MS - 1);
    assert_int_equal(batch_named(f, "b").trial_units, TRIAL_UNITS);
    pass_time(f, 1);
    assert_int_equal(batch_named(f, "b").trial_units, 0);
}

static void a_held_batch_can_be_tried_again_or_run_anyway(void **state)
{
    struct fixture *f = *state;

    submit_for_trial(f, 1, 0, 100);
    fail_all(f, &f->hosts[0]);
    control(f, CONTROL_RETRY);
    assert_int_equal(fail_all(f, &f->hosts[0]), TRIAL_UNITS);
    assert_int_equal(batch_named(f, "b").state, BATCH_HELD);
    control(f, CONTROL_RESUME);
    assert_int_equal(work_until_dry(f, &f->hosts[0]), 100 - TRIAL_UNITS);
    assert_int_equal(batch_named(f, "b").state, BATCH_DONE);
}

static void the_tail_is_duplicated_and_the_straggler_is_cancelled(void **state)
{
    struct fixture *f = *state;

    submit(f, 2, 0, 20);
    sync_host(f, &f->hosts[0], 1, false);
    work_until_dry(f, &f->hosts[1]);
    assert_int_equal(work_until_dry(f, &f->hosts[2]), 19);
    pass_time_holding(f, STRAGGLER_MS - 1);
    assert_int_equal(work_until_dry(f, &f->hosts[2]), 0);
    pass_time_holding(f, STRAGGLER_MS / 2);
    assert_int_equal(work_until_dry(f, &f->hosts[1]), 0);
    assert_int_equal(work_until_dry(f, &f->hosts[2]), 1);
    assert_int_equal(batch_named(f, "b").state, BATCH_DONE);
    sync_host(f, &f->hosts[0], 0, false);
    assert_int_equal(f->hosts[0].reply.cancelled_count, 1);
}

static void nothing_is_duplicated_while_there_are_fresh_units(void **state)
{
    struct fixture *f = *state;

    submit(f, 1, 0, 20);
    sync_host(f, &f->hosts[0], 1, false);
    sync_host(f, &f->hosts[1], 1, false);
    sync_host(f, &f->hosts[1], 0, true);
    pass_time_holding(f, 4 * STRAGGLER_MS);
    sync_host(f, &f->hosts[1], 1, false);
    assert_int_equal(f->hosts[1].reply.leases[0].unit_number, 3);
}

static void a_duplicate_goes_to_a_quick_host_and_not_to_a_slow_one(void **state)
{
    struct fixture *f = *state;
    struct host *slow = &f->hosts[1], *quick = &f->hosts[2];

    submit(f, 1, 0, 3);
    slow->run_ms = STRAGGLER_MS;
    for (int i = 0; i < 3; i++)
        sync_host(f, &f->hosts[i], 1, false);
    sync_host(f, slow, 0, true);
    sync_host(f, quick, 0, true);
    pass_time_holding(f, STRAGGLER_MS + LEASE_MS);
    assert_int_equal(sync_host(f, slow, 1, false), 0);
    assert_int_equal(sync_host(f, quick, 1, false), 1);
}

static void a_straggler_and_its_stand_in_of_one_account_cannot_make_a_quorum(void **state)
{
    struct fixture *f = *state;

    assert_true(query_script(f->schedule.db, "UPDATE host SET account_id = 1 WHERE id = 2", &err));
    submit(f, 2, 0, 2);
    sync_host(f, &f->hosts[0], 1, false);
    sync_host(f, &f->hosts[2], 1, false);
    work_until_dry(f, &f->hosts[1]);
    work_until_dry(f, &f->hosts[3]);
    pass_time_holding(f, STRAGGLER_MS + LEASE_MS);
    assert_int_equal(sync_host(f, &f->hosts[1], 1, false), 1);
    sync_host(f, &f->hosts[1], 0, true);
    sync_host(f, &f->hosts[0], 0, true);
    assert_int_equal(f->hosts[0].reply.answers[0].answer, ANSWER_UNNEEDED);
    assert_int_equal(batch_named(f, "b").valid_count, 1);
    sync_host(f, &f->hosts[2], 0, true);
    assert_int_equal(batch_named(f, "b").valid_count, 2);
}

static void a_duplicates_error_does_not_end_the_slow_task(void **state)
{
    struct fixture *f = *state;

    submit(f, 1, 0, 2);
    sync_host(f, &f->hosts[0], 1, false);
    work_until_dry(f, &f->hosts[1]);
    pass_time_holding(f, STRAGGLER_MS + LEASE_MS);
    assert_int_equal(fail_all(f, &f->hosts[2]), 1);
    sync_host(f, &f->hosts[0], 0, true);
    assert_int_equal(batch_named(f, "b").valid_count, 2);
}

static void a_held_batch_that_is_paused_stays_paused_through_a_retry(void **state)
{
    struct fixture *f = *state;

    submit_for_trial(f, 1, 0, 100);
    fail_all(f, &f->hosts[0]);
    control(f, CONTROL_PAUSE);
    control(f, CONTROL_RETRY);
    assert_int_equal(sync_host(f, &f->hosts[0], 1, false), 0);
    control(f, CONTROL_RESUME);
    assert_int_equal(work_until_dry(f, &f->hosts[0]), 100);
}

static void duplicates_of_one_unit_are_bounded(void **state)
{
    struct fixture *f = *state;

    f->schedule.policy.deadline_ms = 100 * DEADLINE_MS;
    submit(f, 1, 0, 2);
    sync_host(f, &f->hosts[0], 1, false);
    sync_host(f, &f->hosts[0], 0, true);
    for (int i = 0; i < HOSTS; i++) {
        sync_host(f, &f->hosts[i], 1, false);
        pass_time_holding(f, 2 * STRAGGLER_MS);
    }
    assert_int_equal(batch_named(f, "b").leased_count, 4);
}

static void a_pause_stops_leases_and_still_takes_reports(void **state)
{
    struct fixture *f = *state;

    submit(f, 1, 0, 3);
    sync_host(f, &f->hosts[0], 1, false);
    control(f, CONTROL_PAUSE);
    assert_int_equal(sync_host(f, &f->hosts[0], 1, true), 0);
    assert_int_equal(batch_named(f, "b").valid_count, 1);
    control(f, CONTROL_RESUME);
    assert_int_equal(work_until_dry(f, &f->hosts[0]), 2);
}

static void a_cancellation_reaches_a_host_before_its_job_does(void **state)
{
    struct fixture *f = *state;

    submit(f, 2, 0, 2000);
    sync_host(f, &f->hosts[0], 1, false);
    sync_host(f, &f->hosts[2], 1, false);
    for (int i = 0; i < 1500; i++)
        sync_host(f, &f->hosts[1], i<1499, i> 0);
    control(f, CONTROL_CANCEL);
    assert_int_equal(batch_named(f, "b").leased_count, 2);
    sync_host(f, &f->hosts[0], 1, false);
    assert_int_equal(f->hosts[0].reply.cancelled_count, 1);
    assert_int_equal(f->hosts[0].reply.lease_count, 0);
    pass_time(f, 1);
    assert_int_equal(batch_named(f, "b").leased_count, 0);
    sync_host(f, &f->hosts[2], 0, true);
    assert_int_equal(f->hosts[2].reply.answers[0].answer, ANSWER_UNNEEDED);
}

static void a_retry_runs_each_failed_unit_again_across_a_restart(void **state)
{
    struct fixture *f = *state;

    submit(f, 1, 0, 1500);
    sync_host(f, &f->hosts[1], 1, false);
    sync_host(f, &f->hosts[1], 0, true);
    fail_all(f, &f->hosts[0]);
    assert_int_equal(batch_named(f, "b").state, BATCH_DONE);
    control(f, CONTROL_RETRY);
    control(f, CONTROL_RETRY);
    check_invariants(f);
    schedule_free(&f->schedule);
    assert_true(schedule_start(&f->schedule, &err));
    pass_time(f, 1);
    assert_int_equal(work_until_dry(f, &f->hosts[0]), 1499);
    assert_int_equal(batch_named(f, "b").valid_count, 1500);
}

static void deleting_frees_the_name_at_once_and_leaves_no_row(void **state)
{
    struct fixture *f = *state;

    submit(f, 1, 0, 1500);
    assert_false(try_control(f, "b", CONTROL_DELETE));
    work_until_dry(f, &f->hosts[0]);
    control(f, CONTROL_DELETE);
    check_invariants(f);
    submit(f, 1, 0, 1);
    pass_time(f, 1);
    assert_int_equal(count(f, "SELECT (SELECT count(*) FROM task) + (SELECT count(*) FROM feed)"),
                     0);
    assert_int_equal(count(f, "SELECT count(*) FROM batch, lane, unit, batch_part"), 1);
}

static void the_same_submission_again_adds_nothing(void **state)
{
    struct fixture *f = *state;
    const struct batch_row batch = {.name = "b", .quorum = 1, .if_exists = IF_EXISTS_MATCH};

    assert_false(submit_as(f, batch, 1, 1500).is_repeat);
    assert_true(submit_as(f, batch, 1, 1500).is_repeat);
    pass_time(f, 1);
    assert_int_equal(count(f, "SELECT count(*) FROM unit"), 1500);

    struct opening other = {fill(f, batch, 2, 1500), .unit_count = 1500};
    assert_false(submission_open(&f->schedule, &other, &err));
    assert_string_equal(err.message, "there is already a batch called b, with other units");
    pass_time(f, SUBMISSION_PATIENCE_MS);
    assert_int_equal(count(f, "SELECT count(*) FROM batch"), 1);
}

static void appended_units_follow_on_and_are_added_once(void **state)
{
    struct fixture *f = *state;
    const struct batch_row more = {.name = "b", .quorum = 1, .if_exists = IF_EXISTS_APPEND};

    submit(f, 1, 0, 3);
    work_until_dry(f, &f->hosts[0]);
    struct opening opening = submit_as(f, more, 1, 5000);
    assert_int_equal(opening.first_number, 4);
    assert_true(submission_open(&f->schedule, &opening, &err));
    assert_true(submit_as(f, more, 1, 5000).is_repeat);
    assert_int_equal(batch_named(f, "b").unit_count, 5003);
    pass_time(f, 1);
    assert_int_equal(count(f, "SELECT id & 0xffffffff FROM unit WHERE spec LIKE '%000%'"), 4);
    assert_int_equal(work_until_dry(f, &f->hosts[0]), 4999);
}

/* Rests outlast this test's time, and so pardons are frequent. */
static void operate_at_random(struct fixture *f, const struct host *host, int luck)
{
    struct bar_row bar = {.suspects.host_id = host->id};

    for (int i = 0; i < HOSTS; i++)
        end_change(f, bars_pardon(&f->schedule, f->hosts[i].id, &err));
    if (luck < 2)
        end_change(f, bars_add(&f->schedule, &bar, &err) &&
                          recall_work(&f->schedule, &(bool){0}, &err) &&
                          bars_lift(&f->schedule, bar.id, &err));
    else if (luck < 12)
        end_change(f, bars_set_referee(&f->schedule, host->id, luck < 4, &err));
    else
        assert_true(query_script(f->schedule.db,
                                 "UPDATE account SET confirmed_count = 99 WHERE id > 1;"
                                 "UPDATE device SET streak = 99",
                                 &err));
}

static void act_at_random(struct fixture *f, uint64_t dice)
{
    struct host *host = &f->hosts[dice % HOSTS];
    const int kind = (int)(dice >> 8 & 255), luck = (int)(dice >> 16 & 31);
    struct batch_row batch = {.quorum = 1 + luck % 3, .trial_units = luck & 1};

    batch.name[0] = (char)('a' + (dice >> 24) % 3);
    batch.is_adaptive = batch.name[0] == 'c';
    if (kind < 200) {
        host->outcome = luck < 3 ? OUTCOME_ERRORED : luck < 6 ? OUTCOME_RETURNED : OUTCOME_DONE;
        host->is_wrong = luck > 27;
        host->held_count = luck == 10 ? 0 : host->held_count;
        sync_host(f, host, kind % 4, host->held_count && kind > (host->id == 1 ? 190 : 40));
    } else if (kind < 240) {
        pass_time(f, (int64_t)luck * luck / 2);
    } else if (kind < 250) {
        try_control(f, batch.name,
                    (enum control_action)(luck < 6   ? luck
                                          : luck & 1 ? CONTROL_RESUME
                                                     : CONTROL_RETRY));
    } else if (kind == 250) {
        schedule_forget(&f->schedule);
    } else if (kind == 251) {
        operate_at_random(f, host, luck);
    } else if (!db_batch_named(f->schedule.db, batch.name, &batch, &err)) {
        submit_as(f, batch, 0, 1 + luck);
    } else if (batch.state != BATCH_CANCELLED) {
        batch.if_exists = IF_EXISTS_APPEND;
        submit_as(f, batch, 0, 1 + luck);
    }
}

static void whatever_happens_the_invariants_hold_and_honest_hosts_finish_the_work(void **state)
{
    struct fixture *f = *state;
    uint64_t dice = 1;
    int64_t seen = 0;

    assert_true(query_script(f->schedule.db, "UPDATE host SET account_id = 1 WHERE id = 2", &err));
    f->schedule.policy.straggler_ms = 100;
    for (int step = 0; step < 20000; step++) {
        dice = dice * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
        act_at_random(f, dice >> 24);
        if (step % 100)
            continue;
        check_invariants(f);
        seen |= count(f, "SELECT sum(DISTINCT 1 << method) FROM feed") |
                count(f, "SELECT 32 * max(is_late) + 64 * max(state = 'withdrawn') FROM task");
    }
    /* Each method, a late task and a withdrawn one. */
    assert_int_equal(seen, 127);
    for (int round = 0; round < 20; round++) {
        for (char name[] = "a"; name[0] <= 'c'; name[0]++)
            try_control(f, name, CONTROL_RESUME);
        pass_time(f, INT64_C(86400000));
        for (struct host *host = f->hosts; host < f->hosts + HOSTS; host++) {
            host->outcome = OUTCOME_DONE;
            host->is_wrong = false;
            work_until_dry(f, host);
        }
    }
    /* What is left has used up the five accounts. */
    assert_int_equal(count(f, "SELECT count(*) FROM unit, batch WHERE batch.id = unit.id >> 32 AND "
                              "batch.state = 'running' AND unit.state = 'open' AND 5 > (SELECT "
                              "count(*) FROM task WHERE unit_id = unit.id AND "
                              "task.state IN ('reported', 'errored'))"),
                     0);
}

RUN_TESTS(WITH_PROJECT(a_typo_fails_a_few_units_and_holds_the_batch),
          WITH_PROJECT(one_broken_host_cannot_hold_a_batch),
          WITH_PROJECT(a_trial_includes_each_size_of_unit),
          WITH_PROJECT(hosts_that_never_finish_cannot_keep_a_batch_on_trial),
          WITH_PROJECT(long_tasks_end_the_trial_by_running_without_trouble),
          WITH_PROJECT(a_held_batch_can_be_tried_again_or_run_anyway),
          WITH_PROJECT(the_tail_is_duplicated_and_the_straggler_is_cancelled),
          WITH_PROJECT(nothing_is_duplicated_while_there_are_fresh_units),
          WITH_PROJECT(a_duplicate_goes_to_a_quick_host_and_not_to_a_slow_one),
          WITH_PROJECT(a_straggler_and_its_stand_in_of_one_account_cannot_make_a_quorum),
          WITH_PROJECT(a_duplicates_error_does_not_end_the_slow_task),
          WITH_PROJECT(a_held_batch_that_is_paused_stays_paused_through_a_retry),
          WITH_PROJECT(duplicates_of_one_unit_are_bounded),
          WITH_PROJECT(a_pause_stops_leases_and_still_takes_reports),
          WITH_PROJECT(a_cancellation_reaches_a_host_before_its_job_does),
          WITH_PROJECT(a_retry_runs_each_failed_unit_again_across_a_restart),
          WITH_PROJECT(deleting_frees_the_name_at_once_and_leaves_no_row),
          WITH_PROJECT(the_same_submission_again_adds_nothing),
          WITH_PROJECT(appended_units_follow_on_and_are_added_once),
          WITH_PROJECT(whatever_happens_the_invariants_hold_and_honest_hosts_finish_the_work))
