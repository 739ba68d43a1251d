/* The thread that syncs with a project, and keeps up with its trust file. */
#include "agent/work/guard.h"
#include "agent/work/sync_parts.h"
#include "agent/work/threads.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/program_client.h"

/* After a reply that could not be used, so that a server which gives only those causes no spin. */
#define SYNC_AGAIN_MS 1000
#define CONFINEMENT_CHECK_MS 60000
#define FAREWELL_MS 3000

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
        sync_take_leases(project, request, reply);
    } else if (reply->lease_count) {
        /* The next sync does not list them, and so hands them back. */
        project->must_sync = true;
        project->backoff.until_ms = clock_monotonic_ms() + SYNC_AGAIN_MS;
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

static void explain_unknown_host(const struct agent *agent, struct error *err)
{
    error_record_prefix(err, "the project no longer accepts this host");
    error_append(err,
                 ". Either it has revoked the host, or it was restored from a backup. To go on, %s",
                 agent->terms.is_job ? "start another job, with a link that still works"
                                     : "run \"lull-agent join\" with its link again, and restart "
                                       "the agent; \"lull-agent leave\" ends it here");
}

/* Called with the lock, which it lets go of while it waits. A sync that fails keeps its number, so
 * that if only the reply was lost, the next gets the same leases. */
static void sync_once(struct project *project, struct http *http, int64_t limit_ms)
{
    struct sync_request request;
    struct sync_reply reply = {0};
    struct error err;
    json_t *answer;

    sync_begin_request(project, &request);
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
            explain_unknown_host(project->agent, &err);
        project_note_problem(project, &err);
        rest_after_failure(project, project_retry_at_ms(http));
    } else if (reply.last_number > request.number) {
        /* Numbers are not kept across a restart: the server has just said where to go on from. */
        project->must_sync = true;
        project->backoff.until_ms = request.number > 1 ? clock_monotonic_ms() + SYNC_AGAIN_MS : 0;
    } else {
        const struct backoff backoff = project->backoff;

        sync_take_reply(project, &request, &reply);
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
    while (sync_await_cause(project)) {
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
