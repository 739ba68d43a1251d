#include "server/server.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "common/clock.h"
#include "common/log.h"
#include "common/thread.h"
#include "server/api/api.h"
#include "server/backfill.h"
#include "server/files/relay.h"
#include "server/files/store.h"
#include "server/files/sweeper.h"
#include "server/health.h"
#include "server/http/listener.h"
#include "server/keeper.h"
#include "server/owner.h"
#include "server/trust_watch.h"
#include "server/validate/comparer.h"

#define KEEP_EVERY_MS 1000
#define BACKFILL_EVERY_MS 3600000 /* and whenever the log is long */
#define LOOK_EVERY_MS 500
#define RETRY_COMPARISONS_MS 60000

static void close_reader(void *db)
{
    db_close(db);
}

bool server_reader(struct server *server, struct db **db, struct error *err)
{
    *db = pthread_getspecific(server->readers);
    if (*db)
        return true;
    if (!db_open(path_join(server->folder, DATABASE_FILE).text, DB_READ, db, err))
        return false;
    pthread_setspecific(server->readers, *db);
    return true;
}

static void start_threads(struct server *server, struct schedule *schedule, int64_t most_waiting)
{
    pthread_key_create(&server->readers, close_reader);
    server->waiters = waiters_new(schedule->last_stamp, most_waiting);
    server->health = health_new();
    server->logs = logs_new();
    server->ranking = ranking_new();
    followers_start(server);
    server->survey = survey_new(server->policy.independence);
    /* These need the writer, whose news needs them: so they idle until nudged. */
    server->comparer =
        chore_start(comparer_work, server, RETRY_COMPARISONS_MS, RETRY_COMPARISONS_MS);
    server->keeper = chore_start(keeper_work, server, RETRY_COMPARISONS_MS, KEEP_EVERY_MS);
    server->backfill = chore_start(backfill_work, server, BACKFILL_EVERY_MS, BACKFILL_EVERY_MS);
    server->writer = writer_start(schedule, keeper_spread_news, server);
    chore_nudge(server->comparer);
    chore_nudge(server->keeper);
    server->sweeper = chore_start(sweeper_work, server, 0, sweeper_interval_ms(&server->config));
}

static void stop_threads(struct server *server)
{
    struct chore *const chores[] = {server->comparer, server->keeper, server->sweeper,
                                    server->backfill};

    for (size_t i = 0; i < COUNT_OF(chores); i++)
        chore_stop(chores[i]);
    writer_stop(server->writer);
    for (size_t i = 0; i < COUNT_OF(chores); i++)
        free(chores[i]);
    waiters_free(server->waiters);
    survey_free(server->survey);
    ranking_free(server->ranking);
    logs_free(server->logs);
    followers_free(server->followers);
    free(server->health);
}

/* Not a chore of the keeper's, since that waits for the writer. */
static void watch_until_stopped(struct server *server)
{
    trust_watch_look(server, false);
    for (enum thread_signal taken; (taken = thread_await_signal(LOOK_EVERY_MS)) != SIGNAL_STOP;) {
        health_release_overdue(server->health, clock_monotonic_ms());
        logs_pass_time(server->logs, clock_monotonic_ms());
        trust_watch_look(server, taken == SIGNAL_RELOAD);
    }
}

/* In an older folder, the file may be readable by all. */
static void check_secrecy(const struct server *server)
{
    const struct path path = path_join(server->folder, CONFIG_FILE);
    struct stat status;

    if (server->config.s3.secret_key[0] && stat(path.text, &status) == 0 &&
        status.st_mode & S_IROTH)
        log_line("Warning: %s holds s3_secret_key, and others may read it: chmod 600 it.",
                 path.text);
}

static bool serve(struct server *server, struct schedule *schedule,
                  struct transport_options *options, struct error *err)
{
    struct transport *transport;

    log_use_timestamps();
    check_secrecy(server);
    server->tls = options->tls;
    options->most_connections = listener_raise_limit();
    /* Parked agents must leave room for everyone else. */
    const int64_t most_waiting =
        LESSER(server->config.max_waiting_agents, options->most_connections * 3 / 4);
    if (most_waiting < server->config.max_waiting_agents)
        log_line("The limit on open files leaves room for %s to wait. Raise it (ulimit -Hn) to "
                 "reach max_waiting_agents.",
                 word_count(most_waiting, "agent").text);
    start_threads(server, schedule, most_waiting);
    const bool ok = transport_start(options, &transport, err);
    if (ok) {
        log_line("Serving %s at %s, on %s.", server->config.name, server->config.url,
                 server->config.listen);
        watch_until_stopped(server);
        transport_refuse(transport);
        log_line("Stopping.");
    }
    server->is_stopping = true;
    store_interrupt(server->store);
    waiters_close(server->waiters);
    followers_close(server->followers);
    logs_pass_time(server->logs, INT64_MAX);
    health_release_overdue(server->health, INT64_MAX);
    if (ok)
        transport_stop(transport);
    relay_await_all();
    stop_threads(server);
    return ok;
}

static bool open_project(struct server *server, struct schedule *schedule, struct error *err)
{
    const struct config *config = &server->config;

    server->policy =
        (struct policy){config->independence, 1000 * config->lease_seconds,
                        1000 * config->deadline_seconds, 1000 * config->straggler_seconds};
    server->catalog = catalog_new();
    *schedule = (struct schedule){
        .catalog = server->catalog, .policy = server->policy, .wall_ms = clock_wall_ms()};
    return db_open(path_join(server->folder, DATABASE_FILE).text, DB_WRITE, &schedule->db, err) &&
           schedule_start(schedule, err) && trust_watch_start(server, schedule, err);
}

static bool choose_transport(const struct server *server, struct transport_options *options,
                             struct error *err)
{
    const struct config *config = &server->config;
    const struct path settings = path_join(server->folder, CONFIG_FILE);

    options->address_connections = config->address_connections;
    options->requests_per_second = config->host_requests_per_second;
    if (!proxies_parse(config->proxies, &options->proxies, err))
        return error_prefix(err, "%s", settings.text);
    if (!config->tls)
        return options->proxies.count > 0 ||
               error_set(err, ERR_INVALID,
                         "%s: tls = no is for a server behind a reverse proxy; give that proxy's "
                         "address, as in proxies = 127.0.0.1",
                         settings.text);
    return tls_open(&(struct tls_files){config_path(server->folder, config->tls_certificate),
                                        config_path(server->folder, config->tls_key),
                                        path_join(server->folder, JOIN_LINK_FILE)},
                    &options->tls, err);
}

bool server_run(const char *folder, struct error *err)
{
    struct server server = {.folder = folder,
                            .reading_lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP};
    struct transport_options options = {
        .routes = api_routes, .root_paths = api_root_paths, .admit = api_admit, .server = &server};
    struct schedule schedule = {0};
    int lock = -1;

    umask(0077);
    thread_hold_reload_signal();
    /* Elsewhere root stays root, which it may need to be for its port or its certificate. */
    const bool ok = (!owner_is_service(folder) || owner_act_as(folder, err)) &&
                    config_read(folder, &server.config, err) && folder_lock(folder, &lock, err) &&
                    open_project(&server, &schedule, err) &&
                    choose_transport(&server, &options, err) &&
                    store_open(folder, &server.config, &server.store, err) &&
                    listener_open(server.config.listen, &options.socket, err) &&
                    serve(&server, &schedule, &options, err);
    tls_close(options.tls);
    schedule_free(&schedule);
    db_close(schedule.db);
    catalog_free(server.catalog);
    store_close(server.store);
    file_close(&lock);
    return ok;
}
