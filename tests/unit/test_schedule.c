/* The scheduler on a real database, in simulated time. */
#include "server/writer.h"
#include "tests/unit/support_schedule.h"

static void leases_renew_up_to_the_deadline(void **state)
{
    struct fixture *f = *state;

    submit(f, 1, 0, 1);
    sync_host(f, &f->hosts[0], 1, false);
    for (int64_t elapsed_ms = 900; elapsed_ms < DEADLINE_MS + 900; elapsed_ms += 900) {
        pass_time(f, 900);
        assert_int_equal(sync_host(f, &f->hosts[1], 1, false), 0);
        sync_host(f, &f->hosts[0], 0, false);
        assert_int_equal(f->hosts[0].reply.cancelled_count, elapsed_ms >= DEADLINE_MS);
    }
    assert_int_equal(sync_host(f, &f->hosts[1], 1, false), 1);
}

static void a_late_report_still_counts_and_cancels_its_replacement(void **state)
{
    struct fixture *f = *state;

    submit(f, 1, 0, 1);
    sync_host(f, &f->hosts[0], 1, false);
    pass_time(f, LEASE_MS);
    assert_int_equal(sync_host(f, &f->hosts[1], 1, false), 1);
    sync_host(f, &f->hosts[0], 0, true);
    assert_int_equal(f->hosts[0].reply.answers[0].answer, ANSWER_ACCEPTED);
    assert_int_equal(f->schedule.news.cancelled_hosts[0], f->hosts[1].id);
    sync_host(f, &f->hosts[1], 0, true);
    assert_int_equal(f->hosts[1].reply.answers[0].answer, ANSWER_UNNEEDED);
    assert_int_equal(count(f, "SELECT count(*) FROM feed"), 1);
}

static void a_host_that_comes_back_keeps_its_task_and_gets_no_twin(void **state)
{
    struct fixture *f = *state;

    submit(f, 2, 0, 1);
    sync_host(f, &f->hosts[0], 1, false);
    pass_time(f, LEASE_MS);
    assert_int_equal(sync_host(f, &f->hosts[0], 1, false), 0);
    assert_int_equal(f->hosts[0].reply.cancelled_count, 0);
    assert_int_equal(count(f, "SELECT count(*) FROM task WHERE state = 'leased'"), 1);
}

static void an_account_cannot_agree_with_its_own_late_report(void **state)
{
    struct fixture *f = *state;

    assert_true(query_script(f->schedule.db, "UPDATE host SET account_id = 1", &err));
    submit(f, 2, 0, 1);
    sync_host(f, &f->hosts[0], 1, false);
    pass_time(f, LEASE_MS);
    assert_int_equal(sync_host(f, &f->hosts[1], 1, false), 1);
    sync_host(f, &f->hosts[1], 0, true);
    sync_host(f, &f->hosts[0], 0, true);
    assert_int_equal(f->hosts[0].reply.answers[0].answer, ANSWER_UNNEEDED);
    assert_int_equal(count(f, "SELECT count(*) FROM feed"), 0);
}

static void downtime_costs_a_lease_nothing(void **state)
{
    struct fixture *f = *state;

    submit(f, 1, 0, 1);
    pass_time(f, 5000);
    sync_host(f, &f->hosts[0], 1, false);
    assert_true(schedule_save(&f->schedule, &err));
    schedule_free(&f->schedule);
    f->schedule.wall_ms += 100 * DEADLINE_MS;
    f->schedule.now_clock = 0;
    assert_true(schedule_start(&f->schedule, &err));
    pass_time(f, LEASE_MS - 1);
    assert_int_equal(sync_host(f, &f->hosts[1], 1, false), 0);
    pass_time(f, 1);
    assert_int_equal(sync_host(f, &f->hosts[1], 1, false), 1);
}

static void a_host_that_finishes_nothing_holds_little(void **state)
{
    struct fixture *f = *state;

    submit(f, 1, 0, 100);
    for (int i = 0; i < 20; i++)
        sync_host(f, &f->hosts[0], 100, false);
    assert_int_equal(f->hosts[0].held_count, 4);
    sync_host(f, &f->hosts[0], 100, true);
    assert_int_equal(f->hosts[0].held_count, 5);
}

static void a_host_that_lets_its_tasks_expire_gets_fewer_each_time(void **state)
{
    struct fixture *f = *state;
    const int expected[] = {4, 2, 1, 1};

    submit(f, 1, 0, 100);
    for (size_t round = 0; round < COUNT_OF(expected); round++) {
        f->hosts[0].held_count = 0;
        for (int i = 0; i < 8; i++)
            sync_host(f, &f->hosts[0], 100, false);
        assert_int_equal(f->hosts[0].held_count, expected[round]);
        pass_time(f, LEASE_MS);
    }
}

static void reports_that_nobody_has_agreed_with_earn_nothing(void **state)
{
    struct fixture *f = *state;

    submit(f, 2, 0, 100);
    sync_host(f, &f->hosts[0], 1, false);
    for (int i = 0; i < 20; i++)
        sync_host(f, &f->hosts[0], 100, true);
    assert_int_equal(f->hosts[0].held_count, 4);
}

static void a_host_cannot_hoard_more_than_it_can_finish_in_time(void **state)
{
    struct fixture *f = *state;

    submit(f, 1, 0, 100);
    f->hosts[0].run_ms = DEADLINE_MS / 10;
    sync_host(f, &f->hosts[0], 1, false);
    for (int i = 0; i < 30; i++)
        sync_host(f, &f->hosts[0], 100, true);
    assert_true(count(f, "SELECT allowance FROM device") > 30);
    assert_int_equal(f->hosts[0].held_count, 5);
}

static void work_is_sized_from_each_devices_own_speed(void **state)
{
    struct fixture *f = *state;

    submit(f, 1, 0, 100);
    for (int i = 0; i < 2; i++) {
        struct host *host = &f->hosts[i];

        host->run_ms = i ? 100 : 300;
        host->want_ms = 300;
        assert_int_equal(sync_host(f, host, 100, false), 1);
        assert_int_equal(sync_host(f, host, 100, true), i ? 3 : 1);
        assert_int_equal(host->reply.leases[0].estimate_ms, host->run_ms);
    }
}

static void a_lost_reply_leaves_no_ghost_task(void **state)
{
    struct fixture *f = *state;

    submit(f, 1, 0, 1);
    sync_host(f, &f->hosts[0], 1, false);
    f->hosts[0].held_count = 0;
    sync_host(f, &f->hosts[0], 0, false);
    assert_int_equal(sync_host(f, &f->hosts[1], 1, false), 1);
}

static void a_device_with_room_takes_the_large_units_first(void **state)
{
    struct fixture *f = *state;

    submit(f, 1, 1, 5);
    f->hosts[0].memory_bytes = 16 * GIB;
    sync_host(f, &f->hosts[1], 1, false);
    sync_host(f, &f->hosts[0], 1, false);
    assert_int_equal(f->hosts[1].reply.leases[0].unit_number, 2);
    assert_int_equal(f->hosts[0].reply.leases[0].unit_number, 1);
}

static void the_hosts_of_one_account_pass_over_its_units_only_once(void **state)
{
    struct fixture *f = *state;

    assert_true(query_script(f->schedule.db, "UPDATE host SET account_id = 1", &err));
    submit(f, 2, 0, 600);
    sync_host(f, &f->hosts[0], 1, false);
    for (int i = 1; i < 500; i++)
        sync_host(f, &f->hosts[0], 1, true);
    assert_int_equal(sync_host(f, &f->hosts[1], 1, false), 1);
    assert_false(f->hosts[1].reply.more);
}

static void units_too_large_for_a_device_do_not_hide_the_rest(void **state)
{
    struct fixture *f = *state;

    submit(f, 1, 1000, 1001);
    assert_int_equal(sync_host(f, &f->hosts[0], 1, false), 1);
    assert_int_equal(f->hosts[0].reply.leases[0].unit_number, 1001);
}

static void a_host_that_runs_ahead_still_finds_work_and_others_follow_it(void **state)
{
    struct fixture *f = *state;

    submit(f, 2, 0, 600);
    sync_host(f, &f->hosts[0], 1, false);
    for (int i = 1; i < 600; i++) {
        if (i == 400)
            schedule_forget(&f->schedule);
        assert_int_equal(sync_host(f, &f->hosts[0], 1, true), 1);
        assert_int_equal(f->hosts[0].reply.more, i == 400);
    }
    sync_host(f, &f->hosts[1], 1, false);
    assert_int_equal(f->hosts[1].reply.leases[0].unit_number, 1);
}

static void a_unit_that_troubles_a_device_does_not_hold_up_its_batch(void **state)
{
    struct fixture *f = *state;
    struct host *host = &f->hosts[0];

    submit(f, 1, 0, 2);
    host->outcome = OUTCOME_RETURNED;
    sync_host(f, host, 1, false);
    sync_host(f, host, 1, true);
    assert_int_equal(host->reply.leases[0].unit_number, 1);
    sync_host(f, host, 1, true);
    assert_int_equal(host->reply.leases[0].unit_number, 2);
    host->outcome = OUTCOME_DONE;
    assert_int_equal(sync_host(f, host, 1, true), 0);
    pass_time(f, 60000);
    assert_int_equal(sync_host(f, host, 1, false), 1);
    assert_int_equal(count(f, "SELECT failed_count FROM batch"), 0);
}

static void a_host_that_loses_every_task_is_not_given_the_same_unit_without_end(void **state)
{
    struct fixture *f = *state;

    submit(f, 1, 0, 1);
    for (int i = 0; i < 1000; i++) {
        f->hosts[0].held_count = 0;
        sync_host(f, &f->hosts[0], 1, false);
    }
    assert_int_equal(count(f, "SELECT count(*) FROM task"), 16);
    assert_int_equal(sync_host(f, &f->hosts[1], 1, false), 1);
}

static void many_batches_that_wait_for_another_account_are_passed_over_once(void **state)
{
    struct fixture *f = *state;
    struct host *host = &f->hosts[0];
    struct batch_row batch = {.quorum = 2};

    for (int i = 0; i < 1000; i++) {
        text_copy_printable(batch.name, sizeof batch.name, word_printf("%d", i).text);
        submit_as(f, batch, 0, 1);
    }
    assert_int_equal(work_until_dry(f, host), 1000);
    schedule_forget(&f->schedule);
    for (int i = 0; i < 4; i++)
        sync_host(f, host, 1, false);
    assert_false(host->reply.more);
}

static void memos_do_not_push_each_other_out(void **state)
{
    const struct fixture *f = *state;
    struct memo memo = {.key.account_id = 4, .passed_position = 1};

    for (memo.key.lane_id = 1; memo.key.lane_id <= BOARD_MAX_BATCHES; memo.key.lane_id++)
        memos_put(f->schedule.memos, &memo);
    for (memo.key.lane_id = 1; memo.key.lane_id <= BOARD_MAX_BATCHES; memo.key.lane_id++)
        assert_int_equal(memos_get(f->schedule.memos, memo.key, 0).passed_position, 1);
}

static void repeating_a_sync_does_not_outlast_the_deadline(void **state)
{
    struct fixture *f = *state;

    submit(f, 1, 0, 1);
    for (int64_t elapsed_ms = 0; elapsed_ms <= DEADLINE_MS; elapsed_ms += 500) {
        f->hosts[0].number = f->hosts[0].held_count = 0;
        assert_int_equal(sync_host(f, &f->hosts[0], 1, false), elapsed_ms < DEADLINE_MS);
        pass_time(f, 500);
    }
}

static void an_abandoned_submission_is_deleted(void **state)
{
    struct fixture *f = *state;

    fill(f, (struct batch_row){.name = "b", .quorum = 1}, 0, 2000);
    pass_time(f, SUBMISSION_PATIENCE_MS - 1);
    assert_int_equal(count(f, "SELECT count(*) FROM unit"), 2000);
    pass_time(f, 1);
    assert_int_equal(count(f, "SELECT (SELECT count(*) FROM unit) + (SELECT count(*) FROM batch)"),
                     0);
}

static bool change_a_row_and_fail(struct schedule *schedule, void *unused, struct error *failure)
{
    (void)unused;
    return db_host_go_offline(schedule->db, 1, failure) && error_set(failure, ERR_INVALID, "no");
}

static int refuse_commit(void *refusals_left)
{
    return (*(int *)refusals_left)-- > 0;
}

static bool sync_second_host(struct schedule *schedule, void *context, struct error *failure)
{
    struct fixture *f = context;

    f->hosts[1].wants = 1;
    return try_sync(schedule, f->manifest, &f->hosts[1], failure);
}

static void ignore_news(void *context, const struct news *news)
{
    (void)context, (void)news;
}

static void a_failed_commit_leaves_the_unit_available(void **state)
{
    struct fixture *f = *state;
    int refusals = 1;

    submit(f, 2, 0, 1);
    sync_host(f, &f->hosts[0], 1, false);
    sqlite3_commit_hook(f->schedule.db->handle, refuse_commit, &refusals);
    struct writer *writer = writer_start(&f->schedule, ignore_news, NULL);
    assert_false(writer_run(writer, sync_second_host, f, &err));
    assert_int_equal(err.code, ERR_STORE);
    assert_true(writer_run(writer, sync_second_host, f, &err));
    writer_stop(writer);
    sqlite3_commit_hook(f->schedule.db->handle, NULL, NULL);
    assert_int_equal(f->hosts[1].reply.lease_count, 1);
    assert_int_equal(count(f, "SELECT count(*) FROM task"), 2);
}

static void ignore_end(struct change *change)
{
    (void)change;
}

static void a_change_with_no_savepoint_that_fails_late_leaves_nothing(void **state)
{
    struct fixture *f = *state;
    struct change first = {change_a_row_and_fail, ignore_end, .is_refused_early = true},
                  second = first;

    sync_host(f, &f->hosts[0], 0, false);
    struct writer *writer = writer_start(&f->schedule, ignore_news, NULL);
    writer_submit(writer, &first);
    writer_submit(writer, &second);
    writer_stop(writer);
    assert_int_equal(first.err.code, ERR_STORE);
    assert_int_equal(second.err.code, ERR_INVALID); /* it was undone alone */
    assert_int_equal(count(f, "SELECT count(lease_end_clock) FROM host"), 1);
}

RUN_TESTS(WITH_PROJECT(leases_renew_up_to_the_deadline),
          WITH_PROJECT(a_late_report_still_counts_and_cancels_its_replacement),
          WITH_PROJECT(a_host_that_comes_back_keeps_its_task_and_gets_no_twin),
          WITH_PROJECT(an_account_cannot_agree_with_its_own_late_report),
          WITH_PROJECT(downtime_costs_a_lease_nothing),
          WITH_PROJECT(a_host_that_finishes_nothing_holds_little),
          WITH_PROJECT(a_host_that_lets_its_tasks_expire_gets_fewer_each_time),
          WITH_PROJECT(reports_that_nobody_has_agreed_with_earn_nothing),
          WITH_PROJECT(a_host_cannot_hoard_more_than_it_can_finish_in_time),
          WITH_PROJECT(work_is_sized_from_each_devices_own_speed),
          WITH_PROJECT(a_lost_reply_leaves_no_ghost_task),
          WITH_PROJECT(a_device_with_room_takes_the_large_units_first),
          WITH_PROJECT(the_hosts_of_one_account_pass_over_its_units_only_once),
          WITH_PROJECT(units_too_large_for_a_device_do_not_hide_the_rest),
          WITH_PROJECT(a_host_that_runs_ahead_still_finds_work_and_others_follow_it),
          WITH_PROJECT(a_unit_that_troubles_a_device_does_not_hold_up_its_batch),
          WITH_PROJECT(a_host_that_loses_every_task_is_not_given_the_same_unit_without_end),
          WITH_PROJECT(many_batches_that_wait_for_another_account_are_passed_over_once),
          WITH_PROJECT(memos_do_not_push_each_other_out),
          WITH_PROJECT(repeating_a_sync_does_not_outlast_the_deadline),
          WITH_PROJECT(an_abandoned_submission_is_deleted),
          WITH_PROJECT(a_failed_commit_leaves_the_unit_available),
          WITH_PROJECT(a_change_with_no_savepoint_that_fails_late_leaves_nothing))
