#include "agent/work/quota.h"

#include <stdlib.h>

#include "agent/work/cache.h"
#include "common/program.h"

/* A smaller download does not wait for spare files to be removed, unless the quota is near. */
#define TRIM_FIRST_BYTES MIB

int quota_files_of(const struct task *task, struct bundle_file files[MANIFEST_MAX_FILES])
{
    const struct manifest *manifest = task->bundle->manifest;
    const struct bundle_file *of_bundle[MANIFEST_MAX_FILES];
    int count = manifest_files_for(manifest, task->station->sample.device.kind, of_bundle);

    for (int i = 0; i < count; i++)
        files[i] = *of_bundle[i];
    for (int i = 0; i < manifest->app.buffer_count; i++)
        if (manifest->app.buffers[i].role == ROLE_INPUT)
            files[count++] =
                (struct bundle_file){manifest->app.buffers[i].name, task->unit->inputs[i]};
    return count;
}

static int64_t output_bytes(const struct task *task)
{
    const struct app *app = &task->bundle->manifest->app;
    const struct program_spec *program = task->bundle->manifest->program;
    int64_t size_bytes = 0, scratch_bytes = 0;

    for (int i = 0; i < app->output_count; i++)
        *(program && i >= PLACE_FIRST_FILE ? &scratch_bytes : &size_bytes) +=
            unit_buffer_bytes(app, task->unit, app->outputs[i]);
    /* A program's files all come out of its scratch folder. */
    return size_bytes + (program ? LESSER(scratch_bytes, program->scratch_bytes) : 0);
}

/* Adds to `needed`, an object whose keys are hashes, and returns the size of what was not there. */
static int64_t add_files(const struct task *task, json_t *needed)
{
    struct bundle_file files[MANIFEST_MAX_FILES];
    int64_t size_bytes = 0;

    json_object_set_new(needed, hash_format(&task->bundle_id).text, json_null());
    for (int i = task->unit ? quota_files_of(task, files) : 0; i-- > 0;) {
        const struct word name = hash_format(&files[i].ref.sha256);

        size_bytes += json_has(needed, name.text) ? 0 : files[i].ref.size_bytes;
        json_object_set_new(needed, name.text, json_null());
    }
    return size_bytes;
}

/* What a project's tasks hold or have claimed, with each file counted once. */
static int64_t committed_to(const struct project *project, json_t *needed)
{
    int64_t size_bytes = 0;

    for (const struct task *task = project->agent->tasks; task; task = task->next) {
        if (task->project != project)
            continue;
        size_bytes += task->progress.shelved_bytes;
        if (!task->unit)
            size_bytes += task->claimed_bytes;
        else if (task->claimed_bytes)
            size_bytes += output_bytes(task);
        if (task->stage <= STAGE_READY && (task->claimed_bytes || !task->unit))
            size_bytes += add_files(task, needed);
    }
    return size_bytes;
}

static bool is_within_quota(const struct agent *agent, int64_t extra_bytes)
{
    const int64_t room_bytes = agent->settings.disk_megabytes * MIB - extra_bytes;
    int64_t committed_bytes = 0;

    if (agent->claimed_bytes <= room_bytes)
        return true;
    for (int i = 0; i < agent->project_count; i++) {
        json_t *needed = json_object();

        committed_bytes += committed_to(agent->projects[i], needed);
        json_decref(needed);
    }
    return committed_bytes <= room_bytes;
}

static bool is_free_on_disk(const struct agent *agent, int64_t size_bytes, struct error *err)
{
    const int64_t free_bytes = agent->host.machine.disk_free_bytes;

    return free_bytes < 0 || free_bytes - size_bytes >= agent->settings.disk_free_megabytes * MIB ||
           error_set(err, ERR_BUSY, "the disk has too little room for %s more",
                     word_bytes(size_bytes).text);
}

static bool is_full(const struct agent *agent, struct error *err)
{
    return error_set(err, ERR_BUSY, "other tasks take up the %s that disk_megabytes allows",
                     word_bytes(agent->settings.disk_megabytes * MIB).text);
}

bool quota_has_room(const struct agent *agent, int64_t size_bytes, struct error *err)
{
    return is_free_on_disk(agent, size_bytes, err) &&
           (is_within_quota(agent, size_bytes) || is_full(agent, err));
}

bool quota_claim(struct task *task, struct error *err)
{
    struct agent *agent = task->project->agent;
    struct bundle_file files[MANIFEST_MAX_FILES];
    int64_t size_bytes = GREATER(output_bytes(task), 1);

    if (task->claimed_bytes)
        return true;
    for (int i = quota_files_of(task, files); i-- > 0;)
        size_bytes += files[i].ref.size_bytes;
    if (size_bytes > agent->settings.disk_megabytes * MIB)
        return error_set(
            err, ERR_TOO_LARGE, "its files take %s, but this host's disk_megabytes allows %s",
            word_bytes(size_bytes).text, word_bytes(agent->settings.disk_megabytes * MIB).text);
    agent->claimed_bytes += task->claimed_bytes = size_bytes;
    if (task->progress.saved_ms || is_within_quota(agent, 0))
        return true;
    agent->claimed_bytes -= size_bytes;
    task->claimed_bytes = 0;
    return is_full(agent, err);
}

/* After a restart, until its bundle has been read, there is no telling which files such a task
 * needs. */
static bool awaits_unit(const struct agent *agent)
{
    for (const struct task *task = agent->tasks; task; task = task->next)
        if (task->progress.saved_ms && !task->unit)
            return true;
    return false;
}

void quota_trim(struct agent *agent, int64_t extra_bytes)
{
    if (awaits_unit(agent)) {
        agent->must_trim = true;
        return;
    }
    struct cache {
        struct path folder;
        json_t *needed;
    } *caches = memory_new((size_t)agent->project_count, sizeof *caches);
    const int count = agent->project_count;
    int64_t spare_bytes = agent->settings.disk_megabytes * MIB - extra_bytes;

    for (int i = 0; i < count; i++) {
        caches[i] = (struct cache){agent->projects[i]->folder, json_object()};
        spare_bytes -= committed_to(agent->projects[i], caches[i].needed);
    }
    const int64_t most_bytes =
        LESSER(agent->settings.cache_megabytes * MIB, GREATER(spare_bytes, 0) / GREATER(count, 1));
    agent_unlock(agent);
    int64_t kept_bytes = 0;
    bool is_done = true;
    for (int i = 0; i < count; i++) {
        is_done &= cache_trim(caches[i].folder.text, most_bytes, caches[i].needed, &kept_bytes);
        json_decref(caches[i].needed);
    }
    free(caches);
    agent_lock(agent);
    agent->must_trim |= !is_done;
    agent->slack_bytes = GREATER(spare_bytes, 0) - kept_bytes;
}

bool quota_make_room(struct agent *agent, int64_t size_bytes, struct error *err)
{
    agent->must_trim = true;
    if (size_bytes >= TRIM_FIRST_BYTES || size_bytes > agent->slack_bytes)
        quota_trim(agent, 0);
    if (agent->slack_bytes < 0 && !awaits_unit(agent))
        return is_full(agent, err) || error_recode(err, ERR_STORE);
    agent->slack_bytes = GREATER(agent->slack_bytes - size_bytes, 0);
    return is_free_on_disk(agent, size_bytes, err);
}
