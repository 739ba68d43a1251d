/* The threads that make tasks ready: a verified bundle, checked values, and every file. */
#include <stdlib.h>

#include "agent/work/cache.h"
#include "agent/work/threads.h"
#include "common/clock.h"

/* After this many failures that the network does not explain, the task goes back. */
#define MOST_FAILURES 8
#define TRIM_EVERY_MS 10000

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
    return !is_claimed(task->project, &task->awaited_file);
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
    agent_notify(agent);
    agent_unlock(agent);
    return is_free || error_set(err, ERR_CONFLICT, "another task is fetching the same file");
}

static bool share_bundle(struct task *task)
{
    struct agent *agent = task->project->agent;

    agent_lock(agent);
    for (struct trusted_bundle *bundle = task->project->bundles; bundle && !task->bundle;
         bundle = bundle->next) {
        if (hash_equal(&bundle->manifest->id, &task->bundle_id)) {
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
    if (!cache_get_manifest(project->folder.text, courier->http, &project->membership.link.root,
                            &task->bundle_id, &bundle.text, &bundle.manifest, err)) {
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
    const struct device *device = &task->station->options.device;
    const struct manifest *manifest = task->bundle->manifest;
    struct unit unit = {0};

    if (task->unit)
        return true;
    if (!manifest_runs_on(manifest, device, err))
        return error_recode(err, ERR_INVALID);
    if (!unit_read(&manifest->app, task->values, &unit, err))
        return error_prefix(err, "the server sent values that the signed bundle does not allow");
    if (unit.memory_bytes > device->memory_bytes)
        return error_set(err, ERR_INVALID, "it needs %s, but %s offers %s",
                         word_bytes(unit.memory_bytes).text, device->model,
                         word_bytes(device->memory_bytes).text);
    agent_lock(task->project->agent);
    task->unit = memory_copy(&unit, sizeof unit);
    agent_unlock(task->project->agent);
    return true;
}

/* Lists the files that a task with a unit needs, apart from its manifest. */
static int list_files(const struct task *task, struct bundle_file files[MANIFEST_MAX_FILES])
{
    const struct manifest *manifest = task->bundle->manifest;
    const struct bundle_file *of_bundle[MANIFEST_MAX_FILES];
    int count = manifest_files_for(manifest, task->station->options.device.kind, of_bundle);

    for (int i = 0; i < count; i++)
        files[i] = *of_bundle[i];
    for (int i = 0; i < manifest->app.buffer_count; i++)
        if (manifest->app.buffers[i].role == ROLE_INPUT)
            files[count++] =
                (struct bundle_file){manifest->app.buffers[i].name, task->unit->inputs[i]};
    return count;
}

static bool get_files(struct courier *courier, struct task *task, bool *downloaded,
                      struct error *err)
{
    const struct trusted_bundle *bundle = task->bundle;
    const struct file_ref manifest = {bundle->manifest->id, bundle->manifest->size_bytes};
    const char *folder = task->project->folder.text;
    struct bundle_file files[MANIFEST_MAX_FILES];
    const int count = list_files(task, files);

    for (const struct bundle_file *file = files; file < files + count; file++) {
        if (cache_has(folder, &file->ref, task->must_rehash))
            continue;
        if (!claim(courier, task, &file->ref.sha256, err))
            return false;
        *downloaded = true;
        /* Whoever had the claim may have finished since we looked. */
        if (!cache_has(folder, &file->ref, task->must_rehash) &&
            !cache_download(folder, courier->http, file, err))
            return false;
    }
    return cache_has(folder, &manifest, task->must_rehash) ||
           file_write(cache_path(folder, &manifest.sha256).text, bundle->text.bytes,
                      bundle->text.size, 0600, err);
}

static void handle_failure(struct task *task, const struct error *failure)
{
    struct project *project = task->project;
    const bool is_passing =
        failure->code == ERR_BUSY || failure->code == ERR_SYSTEM || failure->code == ERR_FORBIDDEN;

    if (task->is_cancelled || !hash_equal(&task->awaited_file, &no_file)) {
        task_pass_on(task, STAGE_UNFETCHED);
    } else if (failure->code == ERR_NETWORK ||
               (is_passing && task->fetch_failures++ < MOST_FAILURES)) {
        /* The lease may have lapsed, and a sync would renew or cancel it. */
        project->must_sync |= failure->code == ERR_FORBIDDEN;
        project_note_problem(project, failure);
        task->backoff = agent_back_off(task->backoff, BACKOFF_LONGEST_MS);
        task_pass_on(task, STAGE_UNFETCHED);
    } else {
        task_fail(task, failure);
    }
}

/* Called with the lock, which it lets go of meanwhile. */
static void trim_cache(struct project *project)
{
    struct bundle_file files[MANIFEST_MAX_FILES];
    json_t *needed = json_object();

    for (const struct task *task = project->agent->tasks; task; task = task->next) {
        if (task->project != project || task->stage > STAGE_READY)
            continue;
        json_object_set_new(needed, hash_format(&task->bundle_id).text, json_null());
        for (int i = task->unit ? list_files(task, files) : 0; i-- > 0;)
            json_object_set_new(needed, hash_format(&files[i].ref.sha256).text, json_null());
    }
    project->trimmed_ms = clock_monotonic_ms();
    agent_unlock(project->agent);
    cache_trim(project->folder.text, project->agent->settings.cache_megabytes * MIB, needed);
    json_decref(needed);
    agent_lock(project->agent);
}

void *fetch_tasks(void *context)
{
    struct courier *courier = context;
    struct project *project = courier->project;
    struct error err;

    agent_lock(project->agent);
    for (struct task *task; (task = task_await(courier, STAGE_UNFETCHED, is_unblocked));) {
        bool downloaded = false;

        task->awaited_file = no_file;
        agent_unlock(project->agent);
        const bool ok = get_bundle(courier, task, &err) && check_unit(task, &err) &&
                        get_files(courier, task, &downloaded, &err);
        agent_lock(project->agent);
        courier->claimed_file = no_file;
        if (ok) {
            task->backoff = (struct backoff){0};
            task_pass_on(task, STAGE_READY);
        } else {
            handle_failure(task, &err);
        }
        if (downloaded &&
            (!project->trimmed_ms || clock_monotonic_ms() - project->trimmed_ms > TRIM_EVERY_MS))
            trim_cache(project);
    }
    agent_unlock(project->agent);
    return NULL;
}
