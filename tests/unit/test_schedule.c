/* The scheduler on a real database, in simulated time. */
#include <stdlib.h>

#include "db/bundles.h"
#include "db/query.h"
#include "server/schedule/submission.h"
#include "server/writer.h"
#include "tests/unit/support.h"

#define LEASE_MS INT64_C(1000)
#define DEADLINE_MS INT64_C(10000)
#define MOST_HELD 8

static const char manifest_text[] =
    "{'type': 'lull-bundle', 'format': 1, 'kind': 'kernels', 'kernels': {}, 'cpu': {'file': 'x', "
    "'machine': 'm'},"
    " 'files': {'x': {'size': 0, 'sha256': "
    "'0000000000000000000000000000000000000000000000000000000000000000'}},"
    " 'app': {'format': 1, 'name': 'a', 'params': {'n': {'type': 'u64', 'default': 1}}, 'plan': "
    "[{'fill': 'r'}],"
    "  'buffers': {'r': {'role': 'result', 'type': 'u8'}, 'big': {'type': 'u8', 'count': 'n'}}}}";

struct host {
    int64_t id, number, held[MOST_HELD];
    int held_count, wants;
    bool reports; /* on held[0] */
    enum outcome outcome;
    struct sync_reply reply;
};

struct fixture {
    struct schedule schedule;
    struct manifest *manifest;
    struct host hosts[3];
};

static struct error err;

static int set_up(void **state)
{
    struct fixture *f = *state = memory_new(1, sizeof *f);
    json_t *json = support_json(manifest_text);
    struct text text = {0};
    int64_t account;

    f->schedule = (struct schedule){.catalog = catalog_new(),
                                    .policy = {INDEPENDENCE_ACCOUNT, LEASE_MS, DEADLINE_MS},
                                    .wall_ms = 1};
    json_add_text(&text, json);
    assert_true(manifest_parse(&text, &f->manifest, &err) &&
                db_open(":memory:", DB_CREATE, &f->schedule.db, &err));
    struct db *db = f->schedule.db;
    assert_true(
        db_project_create(db, &(struct public_key){0}, 1, &err) &&
        db_file_add(db, &f->manifest->files[0].ref, 1, &err) &&
        db_bundle_add(db, &(struct bundle_row){.app = "a"}, f->manifest, &text, &text, 1, &err) &&
        schedule_start(&f->schedule, &err));
    for (int i = 0; i < 3; i++)
        assert_true(db_account_add(db, word_printf("%d", i).text, 1, &account, &err) &&
                    db_host_add(db, account, "", 1, &f->hosts[i].id, &err));
    json_decref(json);
    text_free(&text);
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *f = *state;

    for (int i = 0; i < 3; i++)
        sync_reply_free(&f->hosts[i].reply);
    db_close(f->schedule.db);
    catalog_free(f->schedule.catalog);
    schedule_free(&f->schedule);
    manifest_free(f->manifest);
    free(f);
    return 0;
}

/* The first `large` units need more memory than the hosts have. */
static void fill(struct fixture *f, int quorum, int large, int count)
{
    struct batch_row batch = {.name = "b", .account_id = 1, .bundle_id = 1, .quorum = quorum};
    struct piece piece = {.batch_id = 1};
    json_t *units = json_array(), *json = json_pack("{si so}", "first", 1, "units", units);

    for (int i = 0; i < count; i++)
        json_array_append_new(units, support_json(i < large ? "{'params': {'n': 1e10}}" : "{}"));
    assert_true(submission_begin(&f->schedule, &batch, &err) &&
                submission_check_piece(&f->manifest->app, json, &piece, &err) &&
                submission_add(&f->schedule, &piece, &err));
    json_decref(json);
    arena_free(&piece.arena);
}

static void submit(struct fixture *f, int quorum, int large, int count)
{
    fill(f, quorum, large, count);
    assert_true(submission_open(&f->schedule, 1, count, &err));
}

static bool try_sync(struct schedule *schedule, const struct manifest *manifest, struct host *host,
                     struct error *failure)
{
    struct device_request wish = {{"cpu", DEVICE_CPU, .machine = "m", .memory_bytes = GIB},
                                  1000000,
                                  .want_tasks = host->wants};
    struct report report = {
        host->held[0],
        host->outcome,
        unit_digest(&manifest->app, &manifest->id, &(struct unit){.params = {value_integer(1)}}),
        1,
        .outputs = support_json("{'r': {'data': 'AA=='}}"),
        .message = "trouble"};
    const struct sync_request request = {++host->number,
                                         "",
                                         2,
                                         &wish,
                                         1,
                                         &report,
                                         host->reports,
                                         host->held + host->reports,
                                         .held_count = host->held_count - host->reports};
    bool is_hungry;

    sync_reply_free(&host->reply);
    const bool ok =
        schedule_sync(schedule, host->id, "", &request, &host->reply, &is_hungry, failure);
    json_decref(report.outputs);
    return ok;
}

/* Returns how many tasks it was given. */
static int sync_host(struct fixture *f, struct host *host, int wants, bool reports)
{
    host->wants = wants;
    host->reports = reports;
    assert_true(try_sync(&f->schedule, f->manifest, host, &err));
    host->held_count -= reports;
    for (int i = 0; reports && i < host->held_count; i++)
        host->held[i] = host->held[i + 1];
    for (int i = 0; i < host->reply.lease_count && host->held_count < MOST_HELD; i++)
        host->held[host->held_count++] = host->reply.leases[i].task;
    return host->reply.lease_count;
}

static void pass_time(struct fixture *f, int64_t duration_ms)
{
    f->schedule.now_clock += duration_ms;
    f->schedule.wall_ms += duration_ms;
    assert_true(schedule_expire(&f->schedule, &err));
}

static int64_t count(const struct fixture *f, const char *sql)
{
    int64_t number;

    assert_true(query_int(f->schedule.db, sql, NULL, &number, &err));
    return number;
}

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
    sync_host(f, &f->hosts[0], 100, false);
    assert_int_equal(f->hosts[0].held_count, 5);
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

    fill(f, 1, 0, 2000);
    assert_true(submission_sweep(&f->schedule, &err));
    assert_int_equal(count(f, "SELECT count(*) FROM unit"), 2000);
    pass_time(f, SUBMISSION_PATIENCE_MS);
    assert_true(submission_sweep(&f->schedule, &err));
    assert_int_equal(count(f, "SELECT (SELECT count(*) FROM unit) + (SELECT count(*) FROM batch)"),
                     0);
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
    assert_int_equal(f->hosts[1].reply.lease_count, 1);
    assert_int_equal(count(f, "SELECT count(*) FROM task"), 2);
}

#define WITH_PROJECT(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

RUN_TESTS(WITH_PROJECT(leases_renew_up_to_the_deadline),
          WITH_PROJECT(a_late_report_still_counts_and_cancels_its_replacement),
          WITH_PROJECT(a_host_that_comes_back_keeps_its_task_and_gets_no_twin),
          WITH_PROJECT(an_account_cannot_agree_with_its_own_late_report),
          WITH_PROJECT(downtime_costs_a_lease_nothing),
          WITH_PROJECT(a_host_that_finishes_nothing_holds_little),
          WITH_PROJECT(units_too_large_for_a_device_do_not_hide_the_rest),
          WITH_PROJECT(a_host_that_runs_ahead_still_finds_work_and_others_follow_it),
          WITH_PROJECT(a_unit_that_troubles_a_device_does_not_hold_up_its_batch),
          WITH_PROJECT(repeating_a_sync_does_not_outlast_the_deadline),
          WITH_PROJECT(an_abandoned_submission_is_deleted),
          WITH_PROJECT(a_failed_commit_leaves_the_unit_available))
