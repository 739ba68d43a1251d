/* The thread for slow housework: it shelves checkpoints, trims the caches, saves the
 * tallies, and removes the projects that the owner has left. */
#include <string.h>

#include "agent/os/usage.h"
#include "agent/work/quota.h"
#include "agent/work/shelf.h"
#include "agent/work/task.h"
#include "agent/work/threads.h"
#include "common/clock.h"
#include "common/log.h"

#define ROUND_MS 1000
#define TRIM_EVERY_MS 5000
#define TALLY_EVERY_MS 60000
#define RETRY_MS 10000

/* Puts the task's latest checkpoint in *mark, and returns whether that should go to disk now. */
static bool is_due(const struct task *task, struct checkpoint_mark *mark, int *half)
{
    const struct agent *agent = task->project->agent;
    const struct progress *progress = &task->progress;
    const int64_t now_ms = clock_monotonic_ms();

    if (task->stage > STAGE_READY || task->is_cancelled || !progress->store.half_bytes)
        return false;
    *mark = store_latest(&progress->store, half);
    if (mark->run_ms < LEAST_WORK_MS || mark->run_ms == progress->shelved_saved_ms)
        return false;
    if (task->is_taken)
        return now_ms - progress->shelved_at_ms >=
               shelf_interval_ms(mark->size_bytes, 1000 * agent->settings.disk_checkpoint_seconds);
    /* A write that has failed since the task was parked is not tried again at once. */
    if (progress->shelved_at_ms > progress->parked_ms)
        return now_ms - progress->shelved_at_ms >= RETRY_MS;
    return agent->is_quiet || now_ms - progress->parked_ms >= shelf_parked_ms(mark->size_bytes);
}

static void note_try(struct project *project, const struct shelved *shelved, int beginnings,
                     int64_t parked_ms, bool succeeded)
{
    struct task *task = task_find(project, shelved->lease.task);
    const bool is_wanted =
        task && task->stage <= STAGE_READY && task->progress.beginnings == beginnings;

    /* One that was parked meanwhile has a newer checkpoint, which has not been tried. */
    if (is_wanted)
        task->progress.shelved_at_ms = task->progress.parked_ms == parked_ms
                                           ? GREATER(clock_monotonic_ms(), parked_ms + 1)
                                           : task->progress.parked_ms;
    if (succeeded && is_wanted)
        task_set_shelved(task, shelved->mark.size_bytes, shelved->mark.run_ms);
    else if (succeeded)
        shelf_remove(project->folder.text, shelved->lease.task);
}

/* The task is not taken for this, so it may run on, or be gone by the end. */
static void shelve(struct task *task, const struct checkpoint_mark *mark, int half)
{
    struct project *project = task->project;
    struct agent *agent = project->agent;
    struct station *station = task->station;
    const int beginnings = task->progress.beginnings;
    const int64_t parked_ms = task->progress.parked_ms;
    char batch[NAME_BYTES];
    const struct shelved shelved = {{task->report.task, NULL, batch, task->unit_number,
                                     task->bundle_id, json_incref(task->values),
                                     .estimate_ms = task->estimate_ms},
                                    station->sample.device,
                                    *mark};
    const struct store store = store_copy(&task->progress.store);
    struct error err;

    memcpy(batch, task->batch, sizeof batch);
    bool ok = quota_has_room(agent, mark->size_bytes, &err);
    if (ok && mark->size_bytes > MIB)
        quota_trim(agent, mark->size_bytes);
    agent_unlock(agent);
    ok = ok && shelf_write(project->folder.text, &shelved, &store, half, &err);
    store_drop_copy(&store);
    agent_lock(agent);
    note_try(project, &shelved, beginnings, parked_ms, ok);
    if (!ok && err.code != ERR_CONFLICT && !error_prefix(&err, "a checkpoint is only in memory") &&
        station_note_problem(station, err.message))
        log_line("%s: %s.", project->membership.name, err.message);
    json_decref(shelved.lease.values);
}

static bool shelve_one(struct agent *agent)
{
    struct checkpoint_mark mark;
    int half;

    for (struct task *task = agent->tasks; task; task = task->next) {
        struct progress *progress = &task->progress;

        if (is_due(task, &mark, &half)) {
            shelve(task, &mark, half);
            return true;
        }
        /* The owner gets back the memory of a parked task that is safe on disk. */
        if (!task->is_taken && progress->shelved_bytes &&
            progress->shelved_saved_ms == progress->saved_ms)
            store_destroy(&progress->store);
    }
    return false;
}

static void save_tallies(struct agent *agent)
{
    struct error unused; /* the next round tries again */

    for (int i = 0; i < agent->project_count; i++) {
        struct project *project = agent->projects[i];
        const struct tally tally = project->tally;

        if (tally.task_count == project->saved_tally.task_count &&
            tally.account_id == project->saved_tally.account_id)
            continue;
        agent_unlock(agent);
        const bool ok = tally_write(project->folder.text, &tally, &unused);
        agent_lock(agent);
        project->saved_tally = ok ? tally : project->saved_tally;
    }
}

/* Once, each time that the agent has settled down to wait. */
static void shed_memory(struct agent *agent, bool *has_shed)
{
    bool is_waiting = true;

    for (int i = 0; i < agent->station_count; i++)
        is_waiting &= !agent->stations[i].runner;
    const bool is_due_now = is_waiting && !*has_shed;
    *has_shed = is_waiting;
    if (!is_due_now)
        return;
    agent_unlock(agent);
    usage_shed_memory();
    agent_lock(agent);
}

void *keeper_keep(void *context)
{
    struct agent *agent = context;
    int64_t trimmed_ms = 0, tallied_ms = 0;
    bool has_shed = false;

    agent_lock(agent);
    for (bool is_last = false; !is_last;) {
        is_last = agent->is_quiet;
        while (shelve_one(agent))
            continue;
        for (int i = agent->project_count; i-- > 0;)
            if (agent->projects[i]->is_leaving)
                project_retire(agent->projects[i]);
        const int64_t now_ms = clock_monotonic_ms();
        if (agent->must_trim && now_ms - trimmed_ms >= TRIM_EVERY_MS) {
            agent->must_trim = false;
            trimmed_ms = now_ms;
            quota_trim(agent, 0);
        }
        if (now_ms - tallied_ms >= TALLY_EVERY_MS) {
            tallied_ms = now_ms;
            save_tallies(agent);
        }
        shed_memory(agent, &has_shed);
        if (!agent->is_quiet)
            agent_doze(agent, &agent->keeper_wake,
                       agent->project_count ? now_ms + ROUND_MS : INT64_MAX);
    }
    agent_unlock(agent);
    return NULL;
}
