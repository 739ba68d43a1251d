/* The thread that syncs with a project: when it has reports, is short of work, has been told of
 * news, or must renew its leases. */
#include <inttypes.h>
#include <sodium.h>
#include <string.h>

#include "agent/work/demand.h"
#include "agent/work/guard.h"
#include "agent/work/live.h"
#include "agent/work/shift.h"
#include "agent/work/threads.h"
#include "agent/work/turns.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/program_client.h"

/* While a device works, its demand grows with no event to say so. */
#define DEMAND_CHECK_MS 1000
#define RENEW_LEAST_MS 100
/* A server that says there is more, and gives none, is not asked again at once. */
#define FRUITLESS_REST_MS 50
/* While a device has other work in hand, reports go no more often than this. */
#define GATHER_MS 100
#define CONFINEMENT_CHECK_MS 60000
#define FAREWELL_MS 3000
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
    if (!project->is_dry[place] && demand_is_urgent(&demand))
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

static bool await_cause(struct project *project)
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

static void take_answer(struct project *project, const struct report_answer *answer)
{
    struct task *task = task_find(project, answer->task);

    if (!task || task->stage != STAGE_UNSENT)
        return;
    if (answer->answer == ANSWER_NEEDS_FILE) {
        /* The first time, the upload begins at once. */
        task->backoff.until_ms = task->backoff.failures > 1 ? task->backoff.until_ms : 0;
        task_pass_on(task, STAGE_NEEDS_UPLOAD);
        return;
    }
    if (task->report.outcome == OUTCOME_DONE && answer->answer <= ANSWER_DUPLICATE) {
        project->delivered_count++;
        project->tally.task_count++;
        project->tally.run_ms += task->report.run_ms;
    }
    task_cancel(task);
}

/* Returns the place of the station that it is for, or -1. */
static int take_lease(struct project *project, const struct lease *lease, int *held_count)
{
    struct error refusal;

    if (task_find(project, lease->task) || !task_has_room_for(project, lease) ||
        ++*held_count > SYNC_MAX_HELD)
        return -1;
    struct task *task = task_add_lease(project, lease);
    struct station *station = station_find(project->agent, lease->device);
    if (station && project_may_use(project, station)) {
        task->station = station;
        return station_place(station);
    }
    error_record(&refusal, ERR_FORBIDDEN, "this host did not offer the device \"%.60s\"",
                 lease->device);
    task_fail(task, &refusal);
    return -1;
}

static bool asked_for_work(const struct sync_request *request, const struct station *station)
{
    for (int i = 0; i < request->device_count; i++)
        if (text_equal(request->devices[i].device.id, station->sample.device.id))
            return request->devices[i].want_ms > 0;
    return false;
}

static void take_leases(struct project *project, const struct sync_request *request,
                        const struct sync_reply *reply)
{
    int held_count = request->held_count + request->report_count;
    bool any_taken = false;

    for (int i = 0; i < project->agent->station_count; i++)
        project->is_dry[i] = !reply->more && asked_for_work(request, &project->agent->stations[i]);
    for (int i = 0; i < reply->lease_count; i++) {
        const int place = take_lease(project, &reply->leases[i], &held_count);

        if (place >= 0 && reply->leases[i].is_run)
            project->has_offered_run[place] = false;
        else if (place >= 0)
            project->is_dry[place] = false;
        any_taken |= place >= 0;
    }
    if (reply->more)
        memset(project->has_offered_run, 0, sizeof project->has_offered_run);
    if (!any_taken && (reply->more || reply->lease_count))
        project->backoff.until_ms = clock_monotonic_ms() + FRUITLESS_REST_MS;
}

static void take_standing(struct project *project, const struct sync_reply *reply)
{
    if (reply->has_credit) {
        project->has_credit = true;
        project->credit = reply->credit;
    }
    if (reply->account_id > 0)
        project->tally.account_id = reply->account_id;
    text_copy_printable(project->notice, sizeof project->notice, reply->notice);
}

static void take_reply(struct project *project, const struct sync_request *request,
                       const struct sync_reply *reply)
{
    project->backoff = (struct backoff){0};
    project->generation = reply->generation;
    project->renew_ms = GREATER(reply->renew_ms, RENEW_LEAST_MS);
    take_standing(project, reply);
    live_note_sent(project, request);
    /* Any report that is left unanswered must not be sent again at once. */
    const int64_t now_ms = clock_monotonic_ms();
    const uint32_t jitter = randombytes_random();
    for (int i = 0; i < request->report_count; i++) {
        struct task *task = task_find(project, request->reports[i].task);

        task->backoff = backoff_after_failure(task->backoff, now_ms, BACKOFF_LONGEST_MS, jitter);
    }
    for (int i = 0; i < reply->answer_count; i++)
        take_answer(project, &reply->answers[i]);
    for (int i = 0; i < reply->cancelled_count; i++) {
        struct task *task = task_find(project, reply->cancelled[i]);

        if (task)
            task_cancel(task);
    }
}

static void rest_after_failure(struct project *project, int64_t retry_at_ms)
{
    project->must_sync = true;
    project->backoff = agent_back_off(project->backoff, BACKOFF_LONGEST_MS);
    project->backoff.until_ms = GREATER(project->backoff.until_ms, retry_at_ms);
}

static bool must_catch_up(const struct project *project, const struct sync_reply *reply)
{
    const struct trust *trust = &project->trust;

    return !project->is_stopping &&
           (project->is_behind ||
            trust_serial(trust) < GREATER(reply->trust_serial, trust->least_serial));
}

/* No lease is taken under a trust file that is known to be out of date. */
static void take_work(struct project *project, struct http *http,
                      const struct sync_request *request, const struct sync_reply *reply,
                      struct backoff backoff)
{
    struct error err;

    if (must_catch_up(project, reply) &&
        !guard_catch_up(project, http, reply->trust_serial, &err)) {
        project_note_problem(project, &err);
        project->backoff = backoff;
        rest_after_failure(project, project_retry_at_ms(http));
        return;
    }
    project_note_problem(project, NULL);
    guard_check_time(project);
    if (!project->is_stopping && guard_takes_work(project)) {
        take_leases(project, request, reply);
    } else if (reply->lease_count) {
        /* The next sync does not list them, and so hands them back. */
        project->must_sync = true;
        project->backoff.until_ms = clock_monotonic_ms() + DEMAND_CHECK_MS;
    }
}

/* The server may have moved to a key that a later trust file names. */
static bool finds_later_pins(struct project *project, struct http *http)
{
    const int64_t before = trust_serial(&project->trust);
    struct error unused;

    if (!project->is_stopping && http_met_wrong_pin(http))
        guard_catch_up(project, http, 0, &unused);
    return trust_serial(&project->trust) > before;
}

static void explain_unknown_host(struct error *err)
{
    error_record_prefix(err, "the project no longer accepts this host");
    error_append(err, ". Either it has revoked the host, or it was restored from a backup. To go "
                      "on, run \"lull-agent join\" with its link again, and restart the agent; "
                      "\"lull-agent leave\" ends it here");
}

/* Called with the lock, which it lets go of while it waits. A sync that fails keeps its number, so
 * that if only the reply was lost, the next gets the same leases. */
static void sync_once(struct project *project, struct http *http, int64_t limit_ms)
{
    struct sync_request request = {project->sync_number, LULL_VERSION,
                                   .bundle_formats = (2U << MANIFEST_NEWEST_FORMAT) - 2};
    struct sync_reply reply = {0};
    struct error err;
    json_t *answer;

    project->must_sync = false;
    project->synced_ms = clock_monotonic_ms();
    request.bundle_formats |= project_takes_programs(project) ? FORMATS_PROGRAMS : 0;
    if (!project->is_stopping) {
        add_devices(project, &request, project->synced_ms);
        live_add_pieces(project, &request);
    }
    add_tasks(project, &request, project->synced_ms);
    if (request.report_count)
        project->reported_ms = project->synced_ms;
    json_t *body = sync_request_to_json(&request);
    agent_unlock(project->agent);
    const bool ok =
        http_fetch_json(http, (struct http_call){"POST", "/agent/sync", body, .limit_ms = limit_ms},
                        &answer, &err) &&
        (sync_reply_from_json(answer, &reply, &err) || error_prefix(&err, "the server's reply"));
    agent_lock(project->agent);
    if (!ok && finds_later_pins(project, http)) {
        project->backoff = (struct backoff){0};
    } else if (!ok) {
        if (err.code == ERR_NO_LOGIN)
            explain_unknown_host(&err);
        project_note_problem(project, &err);
        rest_after_failure(project, project_retry_at_ms(http));
    } else if (reply.last_number > request.number) {
        /* Numbers are not kept across a restart: the server has just said where to go on from. */
        project->must_sync = true;
        project->backoff.until_ms = request.number > 1 ? clock_monotonic_ms() + DEMAND_CHECK_MS : 0;
    } else {
        const struct backoff backoff = project->backoff;

        take_reply(project, &request, &reply);
        take_work(project, http, &request, &reply, backoff);
    }
    project->sync_number =
        ok ? LESSER(GREATER(reply.last_number, request.number) + 1, ID_MAX) : request.number;
    agent_notify(project->agent);
    json_decref(body);
    json_decref(answer);
    sync_reply_free(&reply);
    arena_free(&request.arena);
}

/* The owner may mend the system, so a failure is looked at again. */
static void check_confinement(struct project *project)
{
    struct error problem;

    if (!project->membership.allows_programs || project_takes_programs(project) ||
        (project->programs_checked_ms &&
         clock_monotonic_ms() - project->programs_checked_ms < CONFINEMENT_CHECK_MS))
        return;
    agent_unlock(project->agent);
    const bool ok = program_check_system(&problem);
    agent_lock(project->agent);
    if (!ok && !project->programs_problem[0])
        log_line("%s: no program will run: %s.", project->membership.name, problem.message);
    text_copy_printable(project->programs_problem, sizeof project->programs_problem,
                        ok ? "" : problem.message);
    project->programs_checked_ms = clock_monotonic_ms();
}

void *sync_regularly(void *context)
{
    const struct courier *courier = context;
    struct project *project = courier->project;

    agent_lock(project->agent);
    while (await_cause(project)) {
        check_confinement(project);
        sync_once(project, courier->http, 0);
    }
    agent_unlock(project->agent);
    return NULL;
}

void sync_farewell(struct project *project)
{
    struct http *http = http_open(&project->membership.link);

    agent_lock(project->agent);
    http_set_pins(http, trust_pins(&project->trust, &project->membership.link));
    /* A new number, so that what an interrupted sync may have leased is returned too. */
    project->sync_number++;
    sync_once(project, http, FAREWELL_MS);
    agent_unlock(project->agent);
    http_close(http);
}
