/* The threads that put reports on disk and upload their files, so that no device waits for either.
 */
#include <inttypes.h>
#include <unistd.h>

#include "agent/work/outbox.h"
#include "agent/work/task.h"
#include "agent/work/threads.h"
#include "common/log.h"
#include "common/transfer.h"

/* Takes the unsaved reports of one project, and returns how many. */
static int take_unsaved(struct agent *agent, struct task *tasks[OUTBOX_GROUP_REPORTS])
{
    int count = 0;

    for (struct task *task = agent->tasks; task && count < OUTBOX_GROUP_REPORTS;
         task = task->next) {
        if (task->stage == STAGE_UNSAVED && (count == 0 || task->project == tasks[0]->project)) {
            task->is_taken = true;
            tasks[count++] = task;
        }
    }
    return count;
}

static struct saved_group *save(struct task *const *tasks, int count)
{
    const struct project *project = tasks[0]->project;
    const struct report *reports[OUTBOX_GROUP_REPORTS];
    struct saved_group *group;
    struct error err;

    for (int i = 0; i < count; i++)
        reports[i] = &tasks[i]->report;
    /* If the disk is full, sending them from memory is still better than losing them. */
    if (!outbox_save(project->folder.text, reports, count, &group, &err))
        log_line("%s: %s", project->membership.name, err.message);
    return group;
}

void *save_reports(void *context)
{
    struct task *tasks[OUTBOX_GROUP_REPORTS];
    struct agent *agent = context;
    int count;

    agent_lock(agent);
    while ((count = take_unsaved(agent, tasks)) || !agent->is_silent) {
        if (count == 0) {
            pthread_cond_wait(&agent->to_save, &agent->lock);
            continue;
        }
        agent_unlock(agent);
        struct saved_group *group = save(tasks, count);
        agent_lock(agent);
        for (int i = 0; i < count; i++) {
            tasks[i]->saved = group;
            task_pass_on(tasks[i], STAGE_UNSENT);
        }
    }
    agent_unlock(agent);
    return NULL;
}

static bool upload_output(struct http *http, const struct task *task, const char *name,
                          const json_t *output, struct error *err)
{
    struct file_ref ref;
    int fd;

    if (!json_to_file_ref(output, &ref, err) ||
        !hash_open_checked(
            outbox_output_path(task->project->folder.text, task->report.task, name).text, name,
            &ref, &fd, err))
        return error_recode(err, err->code == ERR_SYSTEM ? ERR_BUSY : ERR_GONE);
    const struct path path = path_printf("/agent/tasks/%" PRId64 "/outputs/%s/%s",
                                         task->report.task, name, hash_format(&ref.sha256).text);
    const bool ok = transfer_upload(http, path.text, fd, &ref, err);
    close(fd);
    return ok;
}

static bool upload_all(struct http *http, const struct task *task, struct error *err)
{
    const char *name;
    json_t *output;

    json_object_foreach(task->report.outputs, name, output)
        if (json_has(output, "sha256") && !upload_output(http, task, name, output, err))
            return false;
    return true;
}

static void handle_failure(struct task *task, const struct error *failure)
{
    struct project *project = task->project;

    project_note_problem(project, failure);
    task_heed_overload(task, failure);
    task_back_off(task);
    /* Our copy is damaged. Once the server sees that we no longer hold the task, it is run again.
     */
    task->is_cancelled |= failure->code == ERR_GONE;
    project->must_sync |= failure->code == ERR_GONE;
    /* If the server refuses the file, the report asks it whether that is still wanted. */
    task_pass_on(task, failure->code == ERR_NETWORK || failure->code == ERR_BUSY
                           ? STAGE_NEEDS_UPLOAD
                           : STAGE_UNSENT);
}

void *upload_outputs(void *context)
{
    struct courier *courier = context;
    struct project *project = courier->project;
    struct error err;

    agent_lock(project->agent);
    for (struct task *task; (task = task_await(courier, STAGE_NEEDS_UPLOAD, NULL));) {
        agent_unlock(project->agent);
        const bool ok = upload_all(courier->http, task, &err);
        agent_lock(project->agent);
        if (ok || task->is_cancelled)
            task_pass_on(task, STAGE_UNSENT);
        else
            handle_failure(task, &err);
    }
    agent_unlock(project->agent);
    return NULL;
}
