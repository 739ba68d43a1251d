#include "server/keeper.h"

#include "common/clock.h"
#include "common/log.h"
#include "server/metrics.h"

void keeper_spread_news(void *context, const struct news *news)
{
    struct server *server = context;

    metrics_add(METRIC_UNITS_VALID, news->valid_count);
    metrics_add(METRIC_UNITS_FAILED, news->failed_count);
    metrics_add(METRIC_RESULTS_WITHDRAWN, news->withdrawn_count);
    metrics_add(METRIC_DEVICES_CAUGHT, news->caught_count);
    if (news->offer_count || news->cancelled_count)
        waiters_announce(server->waiters, news);
    followers_hear(server->followers, news);
    if (news->has_comparisons)
        chore_nudge(server->comparer);
    if (news->has_job)
        chore_nudge(server->keeper);
    if (news->has_long_log)
        chore_nudge(server->backfill);
}

static bool tidy(struct schedule *schedule, void *has_more, struct error *err)
{
    return schedule_tidy(schedule, has_more, err);
}

void keeper_work(struct server *server)
{
    struct error err;
    struct db *db;
    bool ok = true, has_more = true;

    while (ok && has_more && !server->is_stopping) {
        waiters_pass_time(server->waiters, clock_monotonic_ms());
        ok = writer_run(server->writer, tidy, &has_more, &err) &&
             server_reader(server, &db, &err) && survey_step(server->survey, db, &has_more, &err);
    }
    if (!ok && err.code != ERR_BUSY)
        log_line("cannot keep leases and batches up to date: %s", err.message);
}
