#include "server/keeper.h"

#include "common/clock.h"
#include "common/log.h"
#include "server/schedule/submission.h"

void keeper_spread_news(void *context, const struct news *news)
{
    struct server *server = context;

    if (news->has_work)
        waiters_announce_work(server->waiters);
    for (int i = 0; i < news->cancelled_count; i++)
        waiters_announce_to(server->waiters, news->cancelled_hosts[i]);
    if (news->has_comparisons)
        chore_nudge(server->comparer);
}

static bool tidy(struct schedule *schedule, void *unused, struct error *err)
{
    (void)unused;
    return schedule_expire(schedule, err) && submission_sweep(schedule, err);
}

/* Looks before it writes, so that an idle server leaves its disk alone. */
void keeper_work(struct server *server)
{
    int64_t host_id = 1, batch_id = 0;
    struct error err;
    struct db *db;
    bool ok = server_reader(server, &db, &err);

    while (ok && !server->is_stopping && (host_id || batch_id)) {
        const int64_t now_clock = writer_now_clock(server->writer);

        waiters_release_overdue(server->waiters, clock_monotonic_ms());
        ok = db_host_overdue(db, now_clock, &host_id, &err) &&
             db_batch_stale(db, now_clock - SUBMISSION_PATIENCE_MS, &batch_id, &err) &&
             (!(host_id || batch_id) || writer_run(server->writer, tidy, NULL, &err));
    }
    if (!ok)
        log_line("cannot expire leases: %s", err.message);
}
