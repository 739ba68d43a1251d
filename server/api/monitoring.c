/* What a load balancer and Prometheus call. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/trust.h"
#include "db/gauges.h"
#include "server/api/api.h"
#include "server/health.h"
#include "server/metrics.h"

bool api_health(struct request *request, struct error *err)
{
    return health_answer(request->server->health, request, err);
}

static void print_project(struct text *text, const struct gauges *gauges)
{
    const struct {
        const char *name, *help;
        int64_t value;
    } rows[] = {
        {"lull_hosts_online", "Hosts whose leases have not run out.", gauges->hosts_online},
        {"lull_tasks_leased", "Tasks that hosts hold.", gauges->tasks_leased},
        {"lull_comparisons_pending", "Pairs of reports whose files wait to be compared.",
         gauges->comparisons_pending},
        {"lull_batches_open", "Batches that have not ended.", gauges->batches_open},
        {"lull_units_open", "Their units that are neither valid nor failed.", gauges->units_open},
    };

    for (size_t i = 0; i < COUNT_OF(rows); i++)
        metrics_print_one(text, rows[i].name, rows[i].help, (double)rows[i].value);
}

static void print_expiring(struct text *text)
{
    const enum metric expiries[] = {METRIC_CERTIFICATE_EXPIRY, METRIC_TRUST_EXPIRY};
    struct error unused;
    int count = 0;

    for (size_t i = 0; i < COUNT_OF(expiries); i++)
        count += trust_warns_of("", 1000 * metric_values[expiries[i]], clock_wall_ms(), &unused);
    metrics_print_one(text, "lull_expiry_warnings",
                      "How many of the trust file and the certificate expire within 60 days.",
                      count);
}

/* What cannot be read is left out. */
static void print_process(struct text *text, const char *folder)
{
    FILE *statm = fopen("/proc/self/statm", "re");
    struct statvfs disk;
    struct timespec used;
    char pages[128];

    if (clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used) == 0)
        metrics_print_one(text, "process_cpu_seconds_total", "CPU time, user and system.",
                          (double)used.tv_sec + (double)used.tv_nsec / 1e9);
    if (statm && fgets(pages, sizeof pages, statm))
        metrics_print_one(text, "process_resident_memory_bytes", "Resident memory.",
                          strtod(pages + strcspn(pages, " "), NULL) * (double)getpagesize());
    if (statm)
        fclose(statm);
    if (statvfs(folder, &disk) == 0)
        metrics_print_one(text, "lull_disk_free_bytes", "Free space in the project's folder.",
                          (double)disk.f_bavail * (double)disk.f_frsize);
}

bool api_metrics(struct request *request, struct error *err)
{
    struct text text = {0};
    struct gauges gauges;
    struct db *db;

    if (!server_reader(request->server, &db, err) || !db_gauges_get(db, &gauges, err))
        return false;
    metrics_print(&text);
    print_project(&text, &gauges);
    metrics_print_one(&text, "lull_agents_waiting", "Agents that are parked until there is news.",
                      (double)waiters_count(request->server->waiters));
    print_expiring(&text);
    print_process(&text, request->server->folder);
    reply_bytes(request, "text/plain; version=0.0.4; charset=utf-8", text.bytes, text.size);
    text_free(&text);
    return true;
}
