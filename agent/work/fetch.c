/* The threads that make tasks ready: a verified bundle, checked values, and every file. */
#include <stdlib.h>

#include "agent/work/cache.h"
#include "agent/work/guard.h"
#include "agent/work/quota.h"
#include "agent/work/task.h"
#include "agent/work/threads.h"
#include "common/clock.h"

/* After this many failures that the network does not explain, the task goes back. */
#define MOST_FAILURES 8
#define ROOM_CHECK_MS 500

static const struct hash no_file;

static bool is_claimed(const struct project *project, const struct hash *file)
{
    for (int i = 0; i < FETCHERS; i++)
        if (!hash_equal(file, &no_file) && hash_equal(&project->fetchers[i].claimed_file, file))
            return true;
    return false;
}

static bool is_unblocked(const struct task *task)
{
    const struct trust *trust = &task->project->trust;

    /* After a restart with a later link, a saved task waits for the trust file to come. */
    return trust_serial(trust) >= trust->least_serial &&
           !is_claimed(task->project, &task->awaited_file);
}

/* A file that another fetcher has claimed gives ERR_CONFLICT. The task is then put aside until that
 * one is done, so that one slow file cannot hold every fetcher. */
static bool claim(struct courier *courier, struct task *task, const struct hash *file,
                  struct error *err)
{
    struct agent *agent = courier->project->agent;

    agent_lock(agent);
    courier->claimed_file = no_file;
    const bool is_free = !is_claimed(courier->project, file);
    *(is_free ? &courier->claimed_file : &task->awaited_file) = *file;
    pthread_cond_broadcast(&courier->project->to_fetch);
    agent_unlock(agent);
    return is_free || error_set(err, ERR_CONFLICT, "another task is fetching the same file");
}

static bool share_bundle(struct task *task)
{
    struct agent *agent = task->project->agent;

    agent_lock(agent);
    for (struct trusted_bundle *bundle = task->project->bundles; bundle && !task->bundle;
         bundle = bundle->next) {
        if (hash_equal(&bundle->manifest->id, &task->bundle_id) &&
            guard_allows(task->project, bundle)) {
            task->bundle = bundle;
            bundle->users++;
        }
    }
    agent_unlock(agent);
    return task->bundle != NULL;
}

static bool get_bundle(struct courier *courier, struct task *task, struct error *err)
{
    struct project *project = task->project;
    struct trusted_bundle bundle = {.users = 1};

    if (share_bundle(task))
        return true;
    if (!claim(courier, task, &task->bundle_id, err))
        return false;
    agent_lock(project->agent);
    struct trust trust = trust_share(&project->trust);
    agent_unlock(project->agent);
    const bool ok =
        cache_get_manifest(project->folder.text, courier->http, &trust, &task->bundle_id,
                           &bundle.text, &bundle.manifest, &bundle.signer, err);
    trust_free(&trust);
    if (!ok) {
        manifest_free(bundle.manifest);
        text_free(&bundle.text);
        return error_prefix(err, "bundle %s", hash_brief(&task->bundle_id).text);
    }
    agent_lock(project->agent);
    bundle.next = project->bundles;
    task->bundle = project->bundles = memory_copy(&bundle, sizeof bundle);
    agent_unlock(project->agent);
    return true;
}

static bool check_unit(struct task *task, struct error *err)
{
    struct agent *agent = task->project->agent;
    const struct manifest *manifest = task->bundle->manifest;
    struct unit unit = {0};

    if (!task->unit && !unit_read(&manifest->app, task->values, &unit, err))
        return error_prefix(err, "the server sent values that the signed bundle does not allow");
    agent_lock(agent);
    const struct device offered = station_offer(task->station), *device = &offered;
    bool ok = manifest_runs_on(manifest, device, err) || error_recode(err, ERR_INVALID);
    if (ok && manifest->program && !task->project->membership.allows_programs)
        ok = error_set(err, ERR_INVALID, "this host's owner does not allow programs");
    if (ok && !manifest->program && task->is_run)
        ok = error_set(err, ERR_INVALID, "the server sent a run that is not of a program");
    if (ok && unit.memory_bytes > device->memory_bytes)
        ok = error_set(err, ERR_INVALID, "it needs %s, but %s offers %s",
                       word_bytes(unit.memory_bytes).text, device->model,
                       word_bytes(device->memory_bytes).text);
    if (ok && !task->unit)
        task->unit = memory_copy(&unit, sizeof unit);
    ok = ok && quota_claim(task, err);
    agent_unlock(agent);
    return ok || (err->code == ERR_BUSY && error_recode(err, ERR_STORE));
}

static bool make_room(struct station *station, int64_t size_bytes, struct error *err)
{
    struct agent *agent = station->agent;

    agent_lock(agent);
    const bool ok = quota_make_room(agent, size_bytes, err);
    if (!ok)
        station_note_problem(station, err->message);
    agent_unlock(agent);
    return ok;
}

static bool get_files(struct courier *courier, struct task *task, struct error *err)
{
    const struct trusted_bundle *bundle = task->bundle;
    const struct file_ref manifest = {bundle->manifest->id, bundle->manifest->size_bytes};
    const char *folder = task->project->folder.text;
    struct bundle_file files[MANIFEST_MAX_FILES];

    agent_lock(task->project->agent);
    const int count = quota_files_of(task, files);
    agent_unlock(task->project->agent);
    for (const struct bundle_file *file = files; file < files + count; file++) {
        if (cache_has(folder, &file->ref, task->must_rehash))
            continue;
        if (!claim(courier, task, &file->ref.sha256, err))
            return false;
        /* Whoever had the claim may have finished since we looked. */
        if (!cache_has(folder, &file->ref, task->must_rehash) &&
            !(make_room(task->station, file->ref.size_bytes, err) &&
              cache_download(folder, courier->http, file, err)))
            return false;
    }
    return cache_has(folder, &manifest, task->must_rehash) ||
           file_write(cache_path(folder, &manifest.sha256).text, bundle->text.bytes,
                      bundle->text.size, 0600, err);
}

static void handle_failure(struct task *task, const struct error *failure)
{
    struct project *project = task->project;
    const bool is_overload = task_heed_overload(task, failure);
    const bool is_passing =
        failure->code == ERR_BUSY || failure->code == ERR_SYSTEM || failure->code == ERR_FORBIDDEN;

    if (task->is_cancelled || !hash_equal(&task->awaited_file, &no_file)) {
        task_pass_on(task, STAGE_UNFETCHED);
    } else if (failure->code == ERR_STORE) {
        /* Other tasks have the quota, and will give it up. */
        if (!task->station->running)
            station_note_problem(task->station, failure->message);
        task->backoff.until_ms = clock_monotonic_ms() + ROOM_CHECK_MS;
        task_pass_on(task, STAGE_UNFETCHED);
    } else if (failure->code == ERR_NETWORK || is_overload ||
               (is_passing &&
                (task->progress.saved_ms || task->fetch_failures++ < MOST_FAILURES))) {
        /* The lease may have lapsed, and a sync would renew or cancel it. */
        project->must_sync |= failure->code == ERR_FORBIDDEN;
        project_note_problem(project, failure);
        task_back_off(task);
        task_pass_on(task, STAGE_UNFETCHED);
    } else {
        task_fail(task, failure);
    }
}

void *fetch_tasks(void *context)
{
    struct courier *courier = context;
    struct project *project = courier->project;
    struct error err;

    agent_lock(project->agent);
    for (struct task *task; (task = task_await(courier, STAGE_UNFETCHED, is_unblocked));) {
        task->awaited_file = no_file;
        agent_unlock(project->agent);
        const bool ok = get_bundle(courier, task, &err) && check_unit(task, &err) &&
                        get_files(courier, task, &err);
        agent_lock(project->agent);
        if (!hash_equal(&courier->claimed_file, &no_file))
            pthread_cond_broadcast(&project->to_fetch);
        courier->claimed_file = no_file;
        /* The trust file may have changed while the manifest was being checked. */
        task->is_cancelled |= task->bundle && !guard_allows(project, task->bundle);
        if (ok) {
            task->backoff = (struct backoff){0};
            task_pass_on(task, STAGE_READY);
        } else {
            handle_failure(task, &err);
        }
    }
    agent_unlock(project->agent);
    return NULL;
}
