#include "agent/work/guard.h"

#include <inttypes.h>

#include "agent/work/task.h"
#include "agent/work/threads.h"
#include "agent/work/warden.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/trust_follow.h"

static bool recall(const struct project *project, struct trust *trust, struct error *err)
{
    const struct path folder = folder_of_trust(project->agent->folder, &project->membership);

    *trust = trust_from_link(&project->membership.link);
    if (trust_recall(folder.text, trust, err))
        return true;
    error_append(err, ". Nothing runs without that file. If it is damaged, remove it and join "
                      "again with the project's current link");
    return false;
}

static void note_problem(struct project *project, const char *problem)
{
    if (!project->trust_problem[0] != !problem[0]) {
        log_line("%s: %s.", project->membership.name,
                 problem[0] ? problem : "its trust file is in order");
        project->must_sync = true;
        agent_notify(project->agent);
    }
    text_copy_printable(project->trust_problem, sizeof project->trust_problem, problem);
}

void guard_start(struct project *project)
{
    struct error problem;

    project->is_trust_unread = project->is_behind = !recall(project, &project->trust, &problem);
    if (project->is_trust_unread)
        note_problem(project, problem.message);
    guard_check_time(project);
}

static const char *objection_to(const struct project *project, const struct trusted_bundle *bundle)
{
    return trust_objection(&project->trust, &bundle->signer, &bundle->manifest->id,
                           bundle->manifest->app.name);
}

bool guard_allows(const struct project *project, const struct trusted_bundle *bundle)
{
    return !project->trust_problem[0] && !objection_to(project, bundle);
}

static bool must_end(const struct project *project, const struct task *task)
{
    const struct trust_file *file = project->trust.file;

    if (task->bundle)
        return !guard_allows(project, task->bundle);
    /* Who signed it is checked when it is fetched. */
    return project->trust_problem[0] || (file && trust_file_revokes_bundle(file, &task->bundle_id));
}

/* A task that is no longer listed goes back to its server. */
static void end_forbidden_tasks(struct project *project)
{
    for (struct task *task = project->agent->tasks, *next; task; task = next) {
        next = task->next;
        if (task->project == project && task->stage <= STAGE_READY && !task->is_cancelled &&
            must_end(project, task))
            task_cancel(task);
    }
}

/* A runner that has no task may still have the bundle's code loaded. */
static void dismiss_runners(struct agent *agent)
{
    for (struct station *station = agent->stations;
         station < agent->stations + agent->station_count; station++)
        if (station->runner && !station->running)
            warden_ask_to_leave(station, false);
}

void guard_check_time(struct project *project)
{
    const bool was_barred = project->trust_problem[0];
    struct error problem;

    /* Before its first sync, an agent cannot yet have the file that its link asks for. */
    if (project->is_trust_unread || (!project->trust.file && !project->has_sought_trust))
        return;
    if (trust_check_current(&project->trust, clock_wall_ms(), &problem)) {
        note_problem(project, "");
    } else if (!was_barred) {
        note_problem(project, problem.message);
        end_forbidden_tasks(project);
    }
}

bool guard_takes_work(const struct project *project)
{
    return !project->agent->is_stopping && !project->is_behind && !project->trust_problem[0] &&
           trust_serial(&project->trust) >= project->trust.least_serial;
}

static void adopt(struct project *project, const struct trust *trust)
{
    trust_free(&project->trust);
    project->trust = trust_share(trust);
    project_spread_pins(project);
    log_line("%s: took trust file %" PRId64 ", with the root key %s.", project->membership.name,
             trust_serial(trust), minisign_key_id(trust->root.id).text);
    for (const struct trusted_bundle *bundle = project->bundles; bundle; bundle = bundle->next)
        if (objection_to(project, bundle))
            log_line("%s: dropping all work on %s (bundle %s), because %s.",
                     project->membership.name, bundle->manifest->app.name,
                     hash_brief(&bundle->manifest->id).text, objection_to(project, bundle));
    project->must_sync = true;
    pthread_cond_broadcast(&project->to_fetch);
}

static bool check_given(const struct trust *trust, int64_t serial, struct error *err)
{
    return trust_serial(trust) >= serial ||
           error_set(err, ERR_UNTRUSTED,
                     "the server has not given trust file %" PRId64 ", which %s", serial,
                     serial == trust->least_serial ? "the link asks for" : "it says that it has");
}

/* It begins from the disk each time, so a file that could not be kept is fetched and kept again. */
bool guard_catch_up(struct project *project, struct http *http, int64_t serial, struct error *err)
{
    const struct path folder = folder_of_trust(project->agent->folder, &project->membership);
    const int64_t held = trust_serial(&project->trust);
    struct trust_news news;
    struct trust trust;

    agent_unlock(project->agent);
    const bool is_read = recall(project, &trust, err);
    const bool ok = is_read && trust_fetch(http, folder.text, &trust, &news, err) &&
                    check_given(&trust, GREATER(serial, trust.least_serial), err);
    agent_lock(project->agent);
    project->is_behind = !ok;
    project->has_sought_trust = true;
    project->is_trust_unread &= !is_read;
    const bool is_later = trust_serial(&trust) > held;
    if (is_later)
        adopt(project, &trust);
    guard_check_time(project);
    end_forbidden_tasks(project);
    if (is_later)
        dismiss_runners(project->agent);
    trust_free(&trust);
    return ok || error_prefix(err, "no new work is taken without its latest trust file");
}
