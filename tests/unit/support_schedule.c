#include "tests/unit/support_schedule.h"

#include <stdlib.h>

#include "common/outputs.h"
#include "db/bundles.h"
#include "db/invariants.h"

static const char manifest_text[] =
    "{'type': 'lull-bundle', 'format': 1, 'kind': 'kernels', 'kernels': {}, 'cpu': {'file': 'x', "
    "'machine': 'm'}, 'cuda': {'file': 'x', 'min_arch': 75, 'min_driver': 12000, 'variables': []},"
    " 'files': {'x': {'size': 0, 'sha256': "
    "'0000000000000000000000000000000000000000000000000000000000000000'}},"
    " 'app': {'format': 1, 'name': 'a', 'params': {'n': {'type': 'u64', 'default': 1}}, 'plan': "
    "[{'fill': 'r'}],"
    "  'buffers': {'r': {'role': 'result', 'type': 'u8'}, 'x': {'role': 'result', "
    "'type': 'f64'}, 'big': {'type': 'u8', 'count': 'n'}}}}";

struct error err;

int set_up_project(void **state)
{
    struct fixture *f = *state = memory_new(1, sizeof *f);
    json_t *json = support_json(manifest_text);
    struct text text = {0};
    int64_t account;

    f->schedule =
        (struct schedule){.catalog = catalog_new(),
                          .policy = {INDEPENDENCE_ACCOUNT, LEASE_MS, DEADLINE_MS, STRAGGLER_MS},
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
    f->schedule.dice = (struct dice){0};
    for (int i = 0; i < HOSTS; i++) {
        f->hosts[i] = (struct host){.run_ms = 1, .want_ms = 1000000, .memory_bytes = GIB};
        assert_true(db_account_add(db, word_printf("%d", i).text, 1, &account, &err) &&
                    db_host_add(db, account, "", 1, &f->hosts[i].id, &err));
    }
    json_decref(json);
    text_free(&text);
    return 0;
}

static void fail_on_breach(void *context, const char *description)
{
    (void)context;
    fail_msg("%s", description);
}

void check_invariants(const struct fixture *f)
{
    assert_true(
        db_project_advance(f->schedule.db, f->schedule.now_clock, f->schedule.last_stamp, &err));
    if (!db_check_invariants(f->schedule.db, fail_on_breach, NULL, &err))
        fail_msg("%s", err.message);
    assert_int_equal(count(f, "SELECT count(*) FROM pragma_foreign_key_check"), 0);
}

int tear_down_project(void **state)
{
    struct fixture *f = *state;

    check_invariants(f);
    for (int i = 0; i < HOSTS; i++)
        sync_reply_free(&f->hosts[i].reply);
    db_close(f->schedule.db);
    catalog_free(f->schedule.catalog);
    schedule_free(&f->schedule);
    manifest_free(f->manifest);
    free(f);
    return 0;
}

void end_change(struct fixture *f, bool ok)
{
    if (!ok || !schedule_end_change(&f->schedule, &err))
        fail_msg("%s", err.message);
}

int64_t fill(struct fixture *f, struct batch_row batch, int large, int unit_count)
{
    json_t *rows = json_array(),
           *json = json_pack("{si s[s] so}", "first", 1, "columns", "n", "rows", rows);

    batch.account_id = batch.account_id ? batch.account_id : 1;
    batch.bundle_id = 1;
    batch.credit = batch.credit ? batch.credit : 1;
    for (int i = 0; i < unit_count; i++)
        json_array_append_new(rows, json_pack("[f]", i < large ? 1e10 : 1));
    end_change(f, submission_begin(&f->schedule, &batch, &err));
    struct piece piece = {.batch_id = batch.id};
    end_change(f, piece_read(&f->manifest->app, json, &piece, &err) &&
                      submission_add(&f->schedule, &piece, &err));
    json_decref(json);
    piece_free(&piece);
    return batch.id;
}

struct opening submit_as(struct fixture *f, struct batch_row batch, int large, int unit_count)
{
    struct opening opening = {fill(f, batch, large, unit_count), .unit_count = unit_count};

    end_change(f, submission_open(&f->schedule, &opening, &err));
    return opening;
}

void submit(struct fixture *f, int quorum, int large, int unit_count)
{
    submit_as(f, (struct batch_row){.name = "b", .quorum = quorum}, large, unit_count);
}

bool try_control(struct fixture *f, const char *name, enum control_action action)
{
    const bool ok = control_apply(&f->schedule, &(struct control){name, .action = action}, &err);

    end_change(f, ok || err.code != ERR_STORE);
    return ok;
}

void control(struct fixture *f, enum control_action action)
{
    assert_true(try_control(f, "b", action));
}

struct batch_row batch_named(const struct fixture *f, const char *name)
{
    struct batch_row batch;

    assert_true(db_batch_named(f->schedule.db, name, &batch, &err));
    return batch;
}

bool try_sync(struct schedule *schedule, const struct manifest *manifest, struct host *host,
              struct error *failure)
{
    struct device_request wish = {
        {"cpu", DEVICE_CPU, .machine = "m", .memory_bytes = host->memory_bytes},
        host->want_ms,
        .want_tasks = host->wants};
    const unsigned char output = host->is_wrong ? (unsigned char)host->id : 0;
    struct report report = {
        host->held[0],
        host->outcome,
        unit_digest(&manifest->app, &manifest->id, &(struct unit){.params = {value_integer(1)}}),
        host->run_ms,
        .outputs = json_pack(
            "{so so}", "r", output_to_json(&(struct output){1, .bytes = &output}), "x",
            output_to_json(&(struct output){8, .bytes = (const unsigned char *)&host->value})),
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
    uint32_t hungry;

    if (host->model) {
        wish.device = (struct device){"GPU-0", DEVICE_CUDA, .arch = 90, .driver = 13000,
                                      .memory_bytes = host->memory_bytes};
        text_copy_printable(wish.device.model, sizeof wish.device.model, host->model);
    }
    sync_reply_free(&host->reply);
    const bool ok = schedule_sync(schedule, host->id, "", &request, &host->reply, &hungry, failure);
    json_decref(report.outputs);
    return ok;
}

int sync_host(struct fixture *f, struct host *host, int wants, bool reports)
{
    assert_true(host->held_count >= reports);
    host->wants = LESSER(wants, MOST_HELD - host->held_count);
    host->reports = reports;
    end_change(f, try_sync(&f->schedule, f->manifest, host, &err));
    host->held_count -= reports;
    for (int i = 0; reports && i < host->held_count; i++)
        host->held[i] = host->held[i + 1];
    for (int i = 0; i < host->reply.lease_count && host->held_count < MOST_HELD; i++)
        host->held[host->held_count++] = host->reply.leases[i].task;
    return host->reply.lease_count;
}

int work_until_dry(struct fixture *f, struct host *host)
{
    int done = 0;

    for (sync_host(f, host, 1, false); host->held_count > 0; done++)
        sync_host(f, host, 1, true);
    return done;
}

void pass_time(struct fixture *f, int64_t duration_ms)
{
    f->schedule.now_clock += duration_ms;
    f->schedule.wall_ms += duration_ms;
    for (bool has_more = true; has_more;)
        end_change(f, schedule_tidy(&f->schedule, &has_more, &err));
}

void pass_time_holding(struct fixture *f, int64_t duration_ms)
{
    for (; duration_ms > 0; duration_ms -= LEASE_MS / 2) {
        for (int i = 0; i < HOSTS; i++)
            if (f->hosts[i].held_count)
                sync_host(f, &f->hosts[i], 0, false);
        pass_time(f, LESSER(duration_ms, LEASE_MS / 2));
    }
}

int64_t count(const struct fixture *f, const char *sql)
{
    int64_t number;

    assert_true(query_int(f->schedule.db, sql, NULL, &number, &err));
    return number;
}
