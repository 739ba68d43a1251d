#include "server/trust_watch.h"

#include "common/clock.h"
#include "common/log.h"
#include "db/trust.h"
#include "server/metrics.h"
#include "server/schedule/distrust.h"
#include "server/upkeep/rotation.h"

static void follow(struct server *server, const struct trust_file *file)
{
    struct error problem;

    if (!rotation_follow(server->folder, &server->config, file, &problem))
        log_line("Warning: %s.", problem.message);
    if (server->tls)
        tls_refresh(server->tls, false);
    metrics_set(METRIC_TRUST_SERIAL, file->serial);
    metrics_set(METRIC_TRUST_EXPIRY, file->expires_ms / 1000);
    server->trust_serial = file->serial;
    server->warn_at_ms = 0;
}

/* A restore may have brought in a trust file that the batches have not heard of. */
static bool review_batches(struct schedule *schedule, struct error *err)
{
    const bool ok = db_begin(schedule->db, err) && trust_review_batches(schedule, err) &&
                    schedule_end_change(schedule, err) && schedule_save(schedule, err) &&
                    db_commit(schedule->db, err);

    if (!ok)
        db_rollback(schedule->db);
    /* Nobody is parked yet, and the keeper begins with a round. */
    news_free(&schedule->news);
    return ok;
}

bool trust_watch_start(struct server *server, struct schedule *schedule, struct error *err)
{
    struct trust trust;
    const bool ok =
        db_trust_load(schedule->db, &trust, err) && (!trust.file || review_batches(schedule, err));

    pthread_mutex_init(&server->trust_lock, NULL);
    if (ok && trust.file)
        follow(server, trust.file);
    trust_free(&trust);
    return ok;
}

void trust_watch_take(struct server *server, const struct trust_file *file)
{
    pthread_mutex_lock(&server->trust_lock);
    if (file->serial > server->trust_serial)
        follow(server, file);
    pthread_mutex_unlock(&server->trust_lock);
    waiters_wake_all(server->waiters);
}

static void warn(const struct server *server)
{
    const int64_t wall_ms = clock_wall_ms();
    struct error warning;

    if (trust_warns_of("the trust file", 1000 * metric_values[METRIC_TRUST_EXPIRY], wall_ms,
                       &warning))
        log_line("Warning: %s. Agents run nothing after that: \"lull trust renew\" renews it.",
                 warning.message);
    if (trust_warns_of(config_path(server->folder, server->config.tls_certificate).text,
                       1000 * metric_values[METRIC_CERTIFICATE_EXPIRY], wall_ms, &warning))
        log_line("Warning: %s.", warning.message);
}

void trust_watch_look(struct server *server, bool must_reload)
{
    pthread_mutex_lock(&server->trust_lock);
    const bool has_reloaded = server->tls && tls_refresh(server->tls, must_reload);
    if (has_reloaded || clock_monotonic_ms() >= server->warn_at_ms) {
        server->warn_at_ms = clock_monotonic_ms() + DAY_MS;
        warn(server);
    }
    pthread_mutex_unlock(&server->trust_lock);
}
