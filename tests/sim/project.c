#include "tests/sim/project.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/outputs.h"
#include "db/feed.h"
#include "db/files.h"
#include "db/invariants.h"
#include "db/query.h"
#include "server/schedule/control.h"
#include "server/schedule/submission.h"
#include "tests/sim/chance.h"

/* Where there are many batches. */
#define UNITS_ON_OFFER 10000

static const char manifest_text[] =
    "{\"type\": \"lull-bundle\", \"format\": 1, \"kind\": \"kernels\", \"kernels\": {},"
    " \"cuda\": {\"file\": \"x\", \"min_arch\": 75, \"min_driver\": 12000, \"variables\": []},"
    " \"files\": {\"x\": {\"size\": 0, \"sha256\":"
    " \"0000000000000000000000000000000000000000000000000000000000000000\"}},"
    " \"app\": {\"format\": 1, \"name\": \"sim\", \"params\": {\"n\": {\"type\": \"u64\"}},"
    " \"plan\": [{\"fill\": \"r\"}], \"buffers\": {\"r\": {\"role\": \"result\", \"type\": "
    "\"u64\"}}}}";

static struct error err;

static void require(bool ok)
{
    if (ok)
        return;
    fprintf(stderr, "sim: %s\n", err.message);
    exit(1);
}

static void end_change(struct project *project, bool ok)
{
    struct schedule *schedule = &project->schedule;

    require(ok && schedule_end_change(schedule, &err));
    project->withdrawn_count += schedule->news.withdrawn_count;
    project->caught_count += schedule->news.caught_count;
    project->has_job |= schedule->news.has_job;
    news_free(&schedule->news);
}

void project_open(struct project *project, const struct scenario *scenario, struct size size)
{
    struct schedule *schedule = &project->schedule;
    struct text text = {0};
    int64_t submitter;

    /* The policy is server.conf's default. */
    *project = (struct project){{.catalog = catalog_new(),
                                 .policy = {INDEPENDENCE_NETWORK, 900000, 604800000, 60000},
                                 .wall_ms = 1},
                                .scenario = scenario,
                                .unit_count = size.units};
    text_add_string(&text, manifest_text);
    require(
        manifest_parse(&text, &project->manifest, &err) &&
        db_open(":memory:", DB_CREATE, &schedule->db, &err) &&
        query_script(schedule->db, "PRAGMA journal_mode = OFF; PRAGMA secure_delete = OFF", &err) &&
        db_begin(schedule->db, &err) &&
        db_project_create(schedule->db, &(struct public_key){0}, 1, &err) &&
        db_file_add(schedule->db, &project->manifest->files[0].ref, 1, &err) &&
        db_bundle_add(schedule->db, &(struct bundle_row){.app = "sim"}, project->manifest, &text,
                      &text, 1, &err) &&
        db_account_add(schedule->db, "submitter", 1, &submitter, &err) &&
        schedule_start(schedule, &err));
    schedule->dice = (struct dice){0};
    memcpy(schedule->dice.seed, &size.seed, sizeof size.seed);
    text_free(&text);
}

void project_close(struct project *project)
{
    db_close(project->schedule.db);
    catalog_free(project->schedule.catalog);
    schedule_free(&project->schedule);
    manifest_free(project->manifest);
}

int64_t project_join(struct project *project)
{
    struct db *db = project->schedule.db;
    int64_t account_id, host_id;

    require(db_account_next_id(db, &account_id, &err) &&
            db_account_add(db, word_printf("%" PRId64, account_id).text, 1, &account_id, &err) &&
            db_host_add(db, account_id, "", 1, &host_id, &err));
    return host_id;
}

void project_set_time(struct project *project, int64_t now_ms)
{
    project->schedule.now_clock = now_ms;
    project->schedule.wall_ms = 1 + now_ms;
}

void project_sync(struct project *project, int64_t host_id, const struct sync_request *request,
                  struct sync_reply *reply)
{
    uint32_t hungry;

    end_change(project,
               schedule_sync(&project->schedule, host_id, word_printf("%" PRId64, host_id).text,
                             request, reply, &hungry, &err));
}

static int64_t batch_units(const struct project *project)
{
    return project->scenario->batch_units ? project->scenario->batch_units : project->unit_count;
}

static void add_piece(struct project *project, int64_t batch_id, int64_t done, int64_t count)
{
    json_t *rows = json_array(), *json = json_pack("{sI s[s] so}", "first", (json_int_t)done + 1,
                                                   "columns", "n", "rows", rows);
    struct piece piece = {.batch_id = batch_id};

    for (int64_t i = 0; i < count; i++)
        json_array_append_new(rows, json_pack("[I]", (json_int_t)project->submitted_count++));
    end_change(project, piece_read(&project->manifest->app, json, &piece, &err) &&
                            submission_add(&project->schedule, &piece, &err));
    json_decref(json);
    piece_free(&piece);
}

static void submit(struct project *project)
{
    const int64_t count =
        LESSER(batch_units(project), project->unit_count - project->submitted_count);
    struct batch_row batch = {.account_id = 1,
                              .bundle_id = 1,
                              .quorum = 2,
                              .trial_units = 1,
                              .credit = 1,
                              .is_adaptive = project->scenario->is_adaptive};

    snprintf(batch.name, sizeof batch.name, "%" PRId64, project->batch_count++);
    end_change(project, submission_begin(&project->schedule, &batch, &err));
    for (int64_t done = 0; done < count; done += PIECE_MAX_ROWS)
        add_piece(project, batch.id, done, LESSER(count - done, PIECE_MAX_ROWS));
    end_change(project, submission_open(&project->schedule,
                                        &(struct opening){batch.id, .unit_count = count}, &err));
}

bool project_tend(struct project *project)
{
    struct schedule *schedule = &project->schedule;
    int64_t open_count = 0;

    for (bool has_more = true; has_more;)
        end_change(project, schedule_tidy(schedule, &has_more, &err));
    project->has_job = false;
    for (int i = 0; i < schedule->board.count; i++) {
        const struct batch_row row = schedule->board.batches[i]->row;

        open_count += row.unit_count - row.valid_count - row.failed_count;
        if (row.state != BATCH_HELD)
            continue;
        project->hold_count++;
        end_change(
            project,
            control_apply(schedule, &(struct control){row.name, .action = CONTROL_RESUME}, &err));
    }
    for (; open_count < UNITS_ON_OFFER && project->submitted_count < project->unit_count;
         open_count += batch_units(project))
        submit(project);
    return open_count > 0;
}

int64_t project_unit_of(const struct project *project, const struct lease *lease)
{
    return strtoll(lease->batch, NULL, 10) * batch_units(project) + lease->unit_number - 1;
}

uint64_t project_truth(int64_t unit)
{
    return chance_mix((uint64_t)unit + 1);
}

static void fail_on_breach(void *context, const char *description)
{
    (void)context;
    require(error_set(&err, ERR_STORE, "%s", description));
}

static void reckon_batch(struct project *project, int64_t place, struct reckoning *reckoning)
{
    struct event_row event = {.unit_id = UNIT_ID(place + 1, 0)};
    struct output outputs[APP_MAX_OUTPUTS];

    for (;;) {
        require(db_result_after(project->schedule.db, event.unit_id, &event, &err));
        if (!event.seq)
            break;
        const uint64_t truth =
            project_truth(place * batch_units(project) + UNIT_NUMBER(event.unit_id) - 1);

        require(outputs_unpack(&project->manifest->app, event.outputs.bytes, event.outputs.size,
                               outputs, &err));
        reckoning->valid_count++;
        reckoning->wrong_count += memcmp(outputs[0].bytes, &truth, sizeof truth) != 0;
    }
    db_event_free(&event);
}

struct reckoning project_reckon(struct project *project)
{
    struct db *db = project->schedule.db;
    struct reckoning reckoning = {0};

    for (int64_t place = 0; place < project->batch_count; place++)
        reckon_batch(project, place, &reckoning);
    require(
        query_int(db, "SELECT count(*) FROM task", NULL, &reckoning.task_count, &err) &&
        query_int(db, "SELECT sum(is_summoned) FROM task", NULL, &reckoning.summoned_count, &err) &&
        schedule_save(&project->schedule, &err) &&
        db_check_invariants(db, fail_on_breach, NULL, &err));
    return reckoning;
}
