/* Totals, their history, ranks, rates and listings, in simulated time. */
#include <string.h>

#include "db/browse.h"
#include "db/history.h"
#include "db/invariants.h"
#include "db/progress.h"
#include "db/totals.h"
#include "server/api/hearsay.h"
#include "server/ranking.h"
#include "server/schedule/anonymity.h"
#include "tests/unit/support_fleet.h"

#define DAY_MS INT64_C(86400000)
#define SOME_DAY_MS (20000 * DAY_MS)

static void run_sql(struct fixture *f, const char *sql)
{
    if (!query_script(f->schedule.db, sql, &err))
        fail_msg("%s", err.message);
}

static struct totals totals_of(const struct fixture *f)
{
    struct totals totals;

    assert_true(db_totals_get(f->schedule.db, &totals, &err));
    return totals;
}

static void the_fleet_is_counted_as_hosts_come_change_and_go(void **state)
{
    struct fixture *f = *state;
    struct model_row models[3];
    int found;

    f->hosts[0].model = f->hosts[1].model = "common";
    f->hosts[2].model = "rare";
    for (int i = 0; i < 3; i++)
        sync_host(f, &f->hosts[i], 0, false);
    assert_true(db_models(f->schedule.db, models, 3, &found, &err) && found == 2);
    assert_string_equal(models[0].name, "common");
    assert_int_equal(models[0].devices.online, 2);

    pass_time(f, LEASE_MS);
    f->hosts[2].model = "common";
    sync_host(f, &f->hosts[2], 0, false);
    assert_true(db_models(f->schedule.db, models, 3, &found, &err) && found == 1);
    assert_int_equal(models[0].devices.online, 1);
    assert_int_equal(models[0].devices.registered, 3);
    const struct totals totals = totals_of(f);
    assert_true(totals.hosts.online == 1 && totals.hosts.registered == HOSTS);
    assert_true(totals.devices.online == 1 && totals.devices.registered == 3);
}

static void a_sync_that_waited_behind_a_revocation_does_not_bring_its_host_back(void **state)
{
    struct fixture *f = *state;
    const struct hash token = {0};
    struct error refusal;

    submit(f, 1, 0, 1);
    assert_int_equal(sync_host(f, &f->hosts[0], 1, false), 1);
    run_sql(f, "INSERT INTO token (sha256, role, account_id, host_id, created_ms) "
               "VALUES (zeroblob(32), 'host', 1, 1, 0)");
    end_change(f, db_token_revoke(f->schedule.db, &token, 1, &err));
    assert_int_equal(totals_of(f).hosts.online, 0);
    f->hosts[0].number++;
    assert_false(try_sync(&f->schedule, f->manifest, &f->hosts[0], &refusal));
    assert_int_equal(refusal.code, ERR_NO_LOGIN);
    pass_time(f, 1);
    assert_int_equal(totals_of(f).devices.online, 0);
    assert_int_equal(batch_named(f, "b").leased_count, 0);
}

static void totals_outlive_a_deleted_batch(void **state)
{
    struct fixture *f = *state;

    submit_as(f, (struct batch_row){.name = "b", .quorum = 2, .credit = 5}, 0, 3);
    assert_int_equal(totals_of(f).open_count, 3);
    work_together(f, 2);
    assert_int_equal(count(f, "SELECT sum(agreed_count) FROM contribution"), 6);
    control(f, CONTROL_DELETE);
    pass_time(f, 1);
    assert_int_equal(count(f, "SELECT count(*) FROM contribution"), 0);
    const struct totals totals = totals_of(f);
    assert_true(totals.valid_count == 3 && totals.credit == 30 && totals.open_count == 0);
}

static void add_breach(void *said, const char *description)
{
    text_add_item(said, description);
}

static void a_total_that_is_wrong_is_found_by_the_check(void **state)
{
    static const char *const cases[][2] = {
        {"UPDATE host SET lease_end_clock = NULL", "host 1 is counted as online"},
        {"UPDATE project SET hosts_online = 5", "totals of volunteers, hosts and devices"},
        {"UPDATE model SET name = 'other'", "the count of the model other"},
        {"UPDATE account SET credit = 9", "totals of credit and valid units"},
        {"UPDATE project SET valid_count = 0", "totals of credit and valid units"},
        {"UPDATE task SET state = 'disagreed'", "not listed as disputed"},
        {"DELETE FROM contribution", "the part of account 1 in batch b"},
        {"UPDATE host SET is_revoked = 1; INSERT INTO token (sha256, role, account_id, host_id, "
         "created_ms) VALUES (x'00', 'host', 1, 1, 0)",
         "host 1 is marked as revoked"},
    };
    struct fixture *f = *state;

    submit(f, 1, 0, 1);
    work_until_dry(f, &f->hosts[0]);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct text breaches = {0};

        run_sql(f, "SAVEPOINT test");
        run_sql(f, cases[i][0]);
        assert_true(db_check_invariants(f->schedule.db, add_breach, &breaches, &err));
        assert_says(text_string(&breaches), cases[i][1]);
        run_sql(f, "ROLLBACK TO test; RELEASE test");
        text_free(&breaches);
    }
}

static struct point point_at(struct fixture *f, enum history_span span, int64_t wall_ms, int back)
{
    struct history history;

    assert_true(db_history_get(f->schedule.db, span, wall_ms, &history, &err));
    return history.points[history.count - 1 - back];
}

static void gain(struct fixture *f, int64_t units, int64_t wall_ms)
{
    assert_true(db_totals_add(f->schedule.db, units, 0, &err) &&
                db_history_note(f->schedule.db, wall_ms, &err));
}

static void each_gain_is_in_one_point_of_each_span(void **state)
{
    struct fixture *f = *state;
    const int64_t now_ms = SOME_DAY_MS + 35000;

    sync_host(f, &f->hosts[0], 0, false);
    gain(f, 3, SOME_DAY_MS);
    gain(f, 4, SOME_DAY_MS + 9999);
    gain(f, -2, SOME_DAY_MS + 10000);
    gain(f, 5, now_ms);
    const int64_t units[] = {5, 0, 0, 7, 0}, hosts[] = {1, 0, 1, 1, 0};
    for (int back = 0; back < 5; back++) {
        assert_int_equal(point_at(f, SPAN_HOUR, now_ms, back).units, units[back]);
        assert_int_equal(point_at(f, SPAN_HOUR, now_ms, back).hosts, hosts[back]);
    }
    assert_int_equal(point_at(f, SPAN_DAY, now_ms, 0).units, 12);
    assert_int_equal(point_at(f, SPAN_MONTH, now_ms + DAY_MS, 12).units, 12);
}

static void the_history_is_bounded_and_an_idle_project_writes_none(void **state)
{
    struct fixture *f = *state;
    const int64_t steps_ms[] = {7200000, 300000, 10000};
    int64_t wall_ms = SOME_DAY_MS;

    gain(f, 1, 2 * SOME_DAY_MS); /* a clock that was wrong */
    for (size_t span = 0; span < COUNT_OF(steps_ms); span++)
        for (int i = 0; i < 500; i++)
            gain(f, 1, wall_ms += steps_ms[span]);
    assert_int_equal(count(f, "SELECT count(*) FROM history"), 360 + 288 + 360);

    const int64_t changed = db_rows_changed(f->schedule.db);
    assert_true(db_history_note(f->schedule.db, wall_ms + DAY_MS, &err));
    assert_int_equal(db_rows_changed(f->schedule.db), changed);
}

static double rate_at(struct fixture *f, int64_t wall_ms)
{
    const struct batch_row batch = batch_named(f, "b");
    double per_second;

    assert_true(db_batch_rate(f->schedule.db, &batch, wall_ms, &per_second, &err));
    return per_second;
}

static void a_batchs_rate_is_that_of_the_last_minute_or_of_its_last_events(void **state)
{
    struct fixture *f = *state;

    submit(f, 1, 0, 200);
    assert_true(rate_at(f, 5000) == 0);
    work_until_dry(f, &f->hosts[0]);
    run_sql(f, "UPDATE batch SET opened_ms = 1000; UPDATE feed SET at_ms = 1000 + 100 * seq");
    assert_true(rate_at(f, 21000) == 10);
    /* Eighty quick ones, an hour's pause, and then two a second. */
    run_sql(f, "UPDATE feed SET at_ms = 3600000 + 500 * (seq - 80) WHERE seq > 80");
    assert_true(rate_at(f, 3660000) == 2);
    run_sql(f, "UPDATE feed SET at_ms = 500000 * seq");
    assert_true(rate_at(f, INT64_C(500000) * 200) == 0.002);
}

static void ranks_are_shared_by_equals_and_kept_only_for_a_crowd(void **state)
{
    struct fixture *f = *state;
    struct db *db = f->schedule.db;
    struct ranking *ranking = ranking_new();
    struct placing placings[3];
    struct ranking_page page = {1, 3, .placings = placings};
    int rank, total;

    run_sql(f, "SAVEPOINT test; UPDATE account SET credit = substr('579730', id, 1) + 0");
    assert_true(ranking_read(ranking, db, 0, &page, &err) && page.count == 3 && page.total == 5);
    assert_true(placings[0].score.account_id == 2 && placings[0].rank == 2);
    assert_true(placings[1].score.account_id == 4 && placings[1].rank == 2);
    assert_true(placings[2].score.account_id == 1 && placings[2].rank == 4);

    run_sql(f, "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1995) "
               "INSERT INTO account (name, created_ms, credit) SELECT 'a' || i, 0, 8 FROM n");
    assert_true(ranking_find(ranking, db, 0, 7, &rank, &total, &err));
    assert_true(rank == 1997 && total == 2000);
    run_sql(f, "UPDATE account SET credit = 0 WHERE credit = 8");
    assert_true(ranking_find(ranking, db, 199, 7, &rank, &total, &err) && rank == 1997);
    assert_true(ranking_find(ranking, db, 200, 7, &rank, &total, &err) && rank == 2);
    run_sql(f, "ROLLBACK TO test; RELEASE test");
    ranking_free(ranking);
}

static void many_open_units_are_found_by_bounded_walks(void **state)
{
    struct fixture *f = *state;
    int64_t numbers[2];
    struct unit_page page = {FILTER_OPEN, .most = 2, .numbers = numbers};

    submit(f, 1, 0, 1);
    struct batch_row batch = batch_named(f, "b");
    batch.unit_count = INT64_C(3) * BROWSE_MOST_LOOKS;
    run_sql(f, "SAVEPOINT test; UPDATE unit SET id = id + 150000");
    assert_true(db_units_browse(f->schedule.db, &batch, &page, &err));
    assert_true(page.count == 0 && page.next == BROWSE_MOST_LOOKS);
    page.after = page.next;
    assert_true(db_units_browse(f->schedule.db, &batch, &page, &err));
    assert_true(page.count == 1 && numbers[0] == 150001);
    page.after = page.next;
    assert_true(db_units_browse(f->schedule.db, &batch, &page, &err));
    assert_true(page.count == 0 && page.next == 0);
    run_sql(f, "ROLLBACK TO test; RELEASE test");
}

static void a_hosts_message_loses_what_would_name_its_machine(void **state)
{
    static const char *const cases[][3] = {
        {"den-pc", "DEN-PC ran out, on den-pc.", "[host] ran out, on [host]."},
        {"den", "den.example.org: a sudden dent", "[host]: a sudden dent"},
        {"den.example.org", "at den, or den.example.org", "at [host], or [host]"},
        {"ip-192-0-2-7", "on ip-192-0-2-7", "on [host]"},
        {"a", "a kernel faulted", "a kernel faulted"},
        {"", "proxy 192.0.2.7:3128 and 198.51.100.1.", "proxy [address]:3128 and [address]."},
        {"", "to [2001:db8::7]:443, fe80::1%eth0", "to [[address]]:443, [address]%eth0"},
        {"", "cannot write /home/ada/.cache/x", "cannot write /home/[user]/.cache/x"},
        {"", "add::face at 12:30:05, CUDA 13.0.1", "add::face at 12:30:05, CUDA 13.0.1"},
        {"", "now[4094] is 1.5e+10, at 0xdead:", "now[4094] is 1.5e+10, at 0xdead:"},
    };
    char told[MESSAGE_BYTES];

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        anonymity_copy(told, sizeof told, cases[i][1], cases[i][0]);
        assert_string_equal(told, cases[i][2]);
    }
    anonymity_copy(told, 8, "den den", "den");
    assert_string_equal(told, "[host] ");
}

static void assert_told(json_t *told, const char *expected)
{
    assert_string_equal(json_string_value(told), expected);
    json_decref(told);
}

static void strangers_hear_of_no_unit_and_no_reported_value(void **state)
{
    (void)state;
    assert_told(hearsay_of_problem("unit 71 has reports that disagree: x is 2 in one report"),
                "a unit has reports that disagree");
    assert_told(hearsay_of_problem("unit 7 was handed back: its disk is full"),
                "a unit was handed back");
    assert_told(hearsay_of_problem("unit 7 failed on a host: k: no root"),
                "a unit failed on a host: k: no root");
    assert_told(hearsay_of_obstacle("a third account to settle unit 12, or 1 GiB for a unit "),
                "a third account to settle a unit, or 1 GiB for a unit ");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        WITH_PROJECT(the_fleet_is_counted_as_hosts_come_change_and_go),
        WITH_PROJECT(a_sync_that_waited_behind_a_revocation_does_not_bring_its_host_back),
        WITH_PROJECT(totals_outlive_a_deleted_batch),
        WITH_PROJECT(a_total_that_is_wrong_is_found_by_the_check),
        WITH_PROJECT(each_gain_is_in_one_point_of_each_span),
        WITH_PROJECT(the_history_is_bounded_and_an_idle_project_writes_none),
        WITH_PROJECT(a_batchs_rate_is_that_of_the_last_minute_or_of_its_last_events),
        WITH_PROJECT(ranks_are_shared_by_equals_and_kept_only_for_a_crowd),
        WITH_PROJECT(many_open_units_are_found_by_bounded_walks),
        cmocka_unit_test(a_hosts_message_loses_what_would_name_its_machine),
        cmocka_unit_test(strangers_hear_of_no_unit_and_no_reported_value),
    };

    support_start(argc, argv);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
