#include "server/validate/comparer.h"

#include <inttypes.h>

#include "common/backoff.h"
#include "common/clock.h"
#include "common/log.h"
#include "server/validate/agreement.h"

/* A store that is down is waited for, but not for ever: the fault may be one file's. */
#define MOST_TRIES 8
#define RETRY_LONGEST_MS 10000
#define STOP_CHECK_MS 100

struct finding {
    struct pair pair;
    int64_t unit_id;
    struct difference difference;
};

static bool compare(struct server *server, struct db *db, struct finding *finding,
                    struct error *err)
{
    struct output first[APP_MAX_OUTPUTS], second[APP_MAX_OUTPUTS];
    struct text packed[2] = {{0}};
    const struct manifest *manifest;
    struct batch_row batch;
    struct task_row task = {0};
    const bool ok = db_task_get(db, finding->pair.first_id, &task, err) &&
                    catalog_of_unit(server->catalog, db, task.unit_id, &batch, &manifest, err) &&
                    db_task_outputs(db, finding->pair.first_id, &packed[0], err) &&
                    db_task_outputs(db, finding->pair.second_id, &packed[1], err) &&
                    outputs_unpack(&manifest->app, packed[0].bytes, packed[0].size, first, err) &&
                    outputs_unpack(&manifest->app, packed[1].bytes, packed[1].size, second, err) &&
                    agreement_of_files(server->store, &manifest->app, batch.tolerance, first,
                                       second, &finding->difference, err);

    finding->unit_id = task.unit_id;
    text_free(&packed[0]);
    text_free(&packed[1]);
    return ok;
}

static bool record(struct schedule *schedule, void *context, struct error *err)
{
    const struct finding *finding = context;

    return db_comparison_decide(schedule->db, finding->pair, &finding->difference, err) &&
           schedule_settle(schedule, finding->unit_id, err);
}

static bool record_failure(struct schedule *schedule, void *context, struct error *err)
{
    const struct finding *finding = context;

    return schedule_note_problem(schedule, finding->unit_id, "cannot be validated",
                                 "the server cannot read its files; its log says why", err);
}

static void rest(const struct server *server, int64_t until_ms)
{
    while (!server->is_stopping && clock_monotonic_ms() < until_ms)
        clock_sleep_ms(STOP_CHECK_MS);
}

static void settle_pair(struct server *server, struct db *db, struct finding *finding)
{
    struct backoff backoff = {0};
    struct error err, unused;

    for (int tries = 0; tries == 0 || (tries < MOST_TRIES && err.code == ERR_BUSY); tries++) {
        rest(server, backoff.until_ms);
        if ((compare(server, db, finding, &err) &&
             writer_run(server->writer, record, finding, &err)) ||
            server->is_stopping)
            return;
        if (tries == 0) {
            log_line("cannot compare tasks %" PRId64 " and %" PRId64 ": %s", finding->pair.first_id,
                     finding->pair.second_id, err.message);
            writer_run(server->writer, record_failure, finding, &unused);
        }
        backoff = backoff_after_failure(backoff, clock_monotonic_ms(), RETRY_LONGEST_MS, 0);
    }
}

void comparer_work(struct server *server)
{
    struct finding finding = {0};
    struct error err;
    struct db *db;
    bool ok = server_reader(server, &db, &err);

    while (ok && !server->is_stopping && (ok = db_comparison_next(db, &finding.pair, &err)) &&
           finding.pair.first_id)
        settle_pair(server, db, &finding);
    if (!ok)
        log_line("cannot look for comparisons: %s", err.message);
    text_free(&finding.difference.text);
}
