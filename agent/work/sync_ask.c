/* When to sync, and what to say: a project has cause when it has reports, is short of work, has
 * been told of news, or must renew its leases. */
#include "agent/work/demand.h"
#include "agent/work/guard.h"
#include "agent/work/live.h"
#include "agent/work/shift.h"
#include "agent/work/sync_parts.h"
#include "agent/work/terms.h"
#include "agent/work/turns.h"
#include "common/clock.h"

/* While a device works, its demand grows with no event to say so. */
#define DEMAND_CHECK_MS 1000
/* While a device has other work in hand, reports go no more often than this. */
#define GATHER_MS 100
/* A download this quiet is not counted on, so other work is asked for, up to a point. */
#define STALLED_AFTER_MS 3000
#define MOST_STALLED 8
/* What a report may take, apart from its outputs' bytes. */
#define REPORT_FRAME_BYTES (5 * KIB)

static bool is_stalled(const struct task *task)
{
    const struct project *project = task->project;

    for (const struct courier *fetcher = project->fetchers; fetcher < project->fetchers + FETCHERS;
         fetcher++)
        if ((task->courier ? task->courier == fetcher
                           : hash_equal(&task->awaited_file, &fetcher->claimed_file)) &&
            http_quiet_ms(fetcher->http) > STALLED_AFTER_MS)
            return true;
    return task->backoff.failures > 0;
}

/* Whether the device can be expected to run it before what the asker would get now. */
static bool is_coming(const struct project *asker, const struct task *task, int *stalled_count)
{
    const struct station *station = task->station;

    if (task->stage == STAGE_UNFETCHED && is_stalled(task))
        return task->project == asker && ++*stalled_count > MOST_STALLED;
    if (task->progress.saved_ms && task->unit &&
        task->unit->memory_bytes >
            device_policy_free_bytes(&asker->agent->settings, &station->sample))
        return false;
    return task->project == asker || task->is_taken ||
           !turns_prefer(asker, task->project, station, NULL);
}

static struct demand demand_of(const struct project *asker, const struct station *station,
                               int64_t now_ms)
{
    struct demand demand = {1000 * station->agent->settings.work_ahead_seconds,
                            .lanes = station->verdict ? 0 : choice_lanes_wanted(station)};
    int stalled_count = 0;

    for (const struct task *task = station->agent->tasks; task; task = task->next) {
        const struct progress *progress = &task->progress;

        if (task->station != station || task->stage > STAGE_READY || task->is_cancelled)
            continue;
        if (progress->began_ms)
            demand_add_running(&demand, task->estimate_ms, now_ms - progress->began_ms,
                               (progress->fraction - progress->began_fraction) /
                                   (1 - progress->began_fraction));
        else if (is_coming(asker, task, &stalled_count))
            demand_add_waiting(&demand, task->estimate_ms);
    }
    return demand;
}

static bool is_due_to_send(const struct project *project, const struct task *task)
{
    return task->project == project && task->stage == STAGE_UNSENT;
}

/* When this device gives cause to sync. *look_ms is lowered to when that should be asked again. */
static int64_t station_due_ms(const struct project *project, int place, int64_t now_ms,
                              int64_t *look_ms)
{
    const struct station *station = &project->agent->stations[place];
    const struct demand demand = demand_of(project, station, now_ms);
    int64_t due_ms = INT64_MAX;

    if (!project_may_use(project, station) || station->verdict || !guard_takes_work(project))
        return due_ms;
    if (!project->is_dry[place] && demand_is_urgent(&demand) && terms_leave_time(station))
        return 0;
    if (!project->is_dry[place])
        *look_ms = LESSER(*look_ms, now_ms + DEMAND_CHECK_MS);
    for (int i = 0; i < SYNC_MAX_REFUSED; i++)
        if (station->refusals[i].backoff.until_ms > project->synced_ms)
            due_ms = LESSER(due_ms, station->refusals[i].backoff.until_ms);
    return due_ms;
}

static int64_t reports_due_ms(const struct project *project)
{
    int64_t due_ms = INT64_MAX;
    bool more_are_coming = false;

    for (const struct task *task = project->agent->tasks; task; task = task->next) {
        more_are_coming |= task->project == project && task->stage <= STAGE_READY;
        if (is_due_to_send(project, task))
            due_ms = LESSER(due_ms, task->backoff.until_ms);
    }
    return more_are_coming ? GREATER(due_ms, project->reported_ms + GATHER_MS) : due_ms;
}

bool sync_await_cause(struct project *project)
{
    struct agent *agent = project->agent;

    while (!project->is_stopping) {
        const int64_t now_ms = clock_monotonic_ms();
        int64_t due_ms = project->must_sync ? 0 : project->synced_ms + project->renew_ms,
                look_ms = INT64_MAX;

        const int64_t reports_ms = reports_due_ms(project);
        const int64_t live_ms = live_due_ms(project);
        due_ms = LESSER(due_ms, LESSER(reports_ms, live_ms));
        for (int i = 0; i < agent->station_count; i++) {
            const int64_t station_ms = station_due_ms(project, i, now_ms, &look_ms);

            due_ms = LESSER(due_ms, station_ms);
        }
        due_ms = GREATER(due_ms, project->backoff.until_ms);
        if (due_ms <= now_ms)
            return true;
        agent_wait(agent, LESSER(due_ms, look_ms));
    }
    return false;
}

static void add_devices(const struct project *project, struct sync_request *request, int64_t now_ms)
{
    const struct agent *agent = project->agent;

    request->devices = arena_new(&request->arena, HOST_MAX_DEVICES, sizeof *request->devices);
    for (const struct station *station = agent->stations;
         station < agent->stations + agent->station_count; station++) {
        if (!project_may_use(project, station) || !station->sample.is_present)
            continue;
        const struct demand demand = demand_of(project, station, now_ms);
        struct device_request *wish = &request->devices[request->device_count++];
        *wish = (struct device_request){
            station_offer(station),
            demand_want_ms(&demand),
            demand_want_tasks(&demand),
            arena_new(&request->arena, SYNC_MAX_REFUSED, sizeof(struct hash)),
            0,
            live_takes_run(project, station)};
        if (!guard_takes_work(project))
            wish->want_ms = wish->want_tasks = 0;
        wish->device.memory_bytes = device_policy_free_bytes(&agent->settings, &station->sample);
        for (int i = 0; i < SYNC_MAX_REFUSED; i++)
            if (station->refusals[i].backoff.until_ms > now_ms)
                wish->refused[wish->refused_count++] = station->refusals[i].bundle_id;
        terms_trim_wish(station, wish);
    }
}

static int64_t report_bytes(const struct report *report)
{
    int64_t size_bytes = REPORT_FRAME_BYTES;
    const char *name;
    json_t *output;

    json_object_foreach(report->outputs, name, output)
        size_bytes += (int64_t)json_string_length(json_object_get(output, "data"));
    return size_bytes;
}

static void add_tasks(const struct project *project, struct sync_request *request, int64_t now_ms)
{
    int64_t room_bytes = SYNC_MAX_BYTES * 3 / 4;
    size_t count = 0;

    for (const struct task *task = project->agent->tasks; task; task = task->next)
        count++;
    request->reports = arena_new(&request->arena, count, sizeof *request->reports);
    request->held = arena_new(&request->arena, count, sizeof *request->held);
    for (const struct task *task = project->agent->tasks; task; task = task->next) {
        if (task->project != project || task->is_cancelled ||
            (project->is_stopping && task->stage <= STAGE_READY && !task->progress.shelved_bytes))
            continue;
        if (is_due_to_send(project, task) && task->backoff.until_ms <= now_ms &&
            (room_bytes -= report_bytes(&task->report)) > 0)
            request->reports[request->report_count++] = task->report;
        else if (request->held_count < SYNC_MAX_HELD)
            request->held[request->held_count++] = task->report.task;
    }
}

void sync_begin_request(struct project *project, struct sync_request *request)
{
    *request = (struct sync_request){project->sync_number, LULL_VERSION,
                                     .bundle_formats = (2U << MANIFEST_NEWEST_FORMAT) - 2};
    project->must_sync = false;
    project->synced_ms = clock_monotonic_ms();
    request->bundle_formats |= project_takes_programs(project) ? FORMATS_PROGRAMS : 0;
    if (!project->is_stopping) {
        add_devices(project, request, project->synced_ms);
        live_add_pieces(project, request);
    }
    add_tasks(project, request, project->synced_ms);
    if (request->report_count)
        project->reported_ms = project->synced_ms;
}
