#include <stdlib.h>

#include "agent/work/guard.h"
#include "agent/work/outbox.h"
#include "agent/work/shelf.h"
#include "agent/work/task.h"
#include "agent/work/threads.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/thread.h"

#define COURIERS (2 + FETCHERS + UPLOADERS)
/* Well within a lease of the usual length, whatever a server or a proxy asks for. */
#define RETRY_AFTER_LONGEST_MS 300000

static void list_couriers(struct project *project, struct courier *couriers[COURIERS])
{
    int count = 0;

    couriers[count++] = &project->syncer;
    couriers[count++] = &project->listener;
    for (int i = 0; i < FETCHERS; i++)
        couriers[count++] = &project->fetchers[i];
    for (int i = 0; i < UPLOADERS; i++)
        couriers[count++] = &project->uploaders[i];
}

static void start_courier(struct project *project, struct courier *courier,
                          void *(*work)(void *courier))
{
    courier->project = project;
    courier->http = http_open(&project->membership.link);
    http_set_pins(courier->http, trust_pins(&project->trust, &project->membership.link));
    /* A sync that waited behind a large file could let leases lapse. */
    if (work == fetch_tasks || work == upload_outputs)
        http_throttle(courier->http, &project->agent->download, &project->agent->upload);
    courier->thread = thread_start(work, courier);
}

void project_spread_pins(struct project *project)
{
    struct courier *couriers[COURIERS];

    list_couriers(project, couriers);
    for (int i = 0; i < COURIERS; i++)
        http_set_pins(couriers[i]->http, trust_pins(&project->trust, &project->membership.link));
}

static void take_up_report(void *context, const struct report *report, struct saved_group *group)
{
    struct project *project = context;
    struct task *task = task_add(project, report->task);
    const char *name;
    json_t *output;

    task->report = *report;
    task->saved = group;
    json_incref(task->report.outputs);
    task->stage = STAGE_UNSENT;
    json_object_foreach(report->outputs, name, output)
        task->claimed_bytes += LESSER(GREATER(json_integer_at(output, "size"), 0), FILE_MAX_BYTES);
    project->agent->claimed_bytes += task->claimed_bytes;
}

static void take_up_checkpoint(void *context, const struct shelved *shelved)
{
    struct project *project = context;
    struct station *station = scout_station_for(project->agent, &shelved->device);

    if (!station || task_find(project, shelved->lease.task)) {
        shelf_remove(project->folder.text, shelved->lease.task);
        return;
    }
    struct task *task = task_add_lease(project, &shelved->lease);
    task->station = station;
    task->progress.saved_ms = shelved->mark.run_ms;
    task->progress.fraction = shelved->mark.fraction;
    task_set_shelved(task, shelved->mark.size_bytes, shelved->mark.run_ms);
    log_line("%s goes on from its checkpoint, with %s of work done.", task_title(task).text,
             word_duration(shelved->mark.run_ms).text);
    if (station->sample.is_present || shelved->device.kind == DEVICE_CPU)
        return;
    project->agent->must_scout = true;
    wake_up(&project->agent->scout_wake);
}

struct project *project_start(struct agent *agent, const struct membership *membership)
{
    struct project *project = memory_new(1, sizeof *project);

    project->agent = agent;
    project->membership = *membership;
    project->folder = folder_of_project(agent->folder, membership);
    project->must_sync = true;
    project->sync_number = 1;
    project->tally = project->saved_tally = tally_read(project->folder.text);
    /* It begins level with the others. */
    for (int i = 0; i < agent->project_count; i++)
        for (int place = 0; place < HOST_MAX_DEVICES; place++)
            project->turns[place] =
                GREATER(project->turns[place], agent->projects[i]->turns[place]);
    clock_init_condition(&project->to_fetch);
    clock_init_condition(&project->to_upload);
    outbox_recover(project->folder.text, take_up_report, project);
    shelf_recover(project->folder.text, take_up_checkpoint, project);
    log_line("Working for %s at %s, as %s.", membership->name, membership->link.url.text,
             membership->account);
    guard_start(project);
    start_courier(project, &project->syncer, sync_regularly);
    start_courier(project, &project->listener, listen_for_news);
    for (int i = 0; i < FETCHERS; i++)
        start_courier(project, &project->fetchers[i], fetch_tasks);
    for (int i = 0; i < UPLOADERS; i++)
        start_courier(project, &project->uploaders[i], upload_outputs);
    return project;
}

void project_stop(struct project *project)
{
    struct courier *couriers[COURIERS];

    list_couriers(project, couriers);
    agent_lock(project->agent);
    project->is_stopping = true;
    agent_notify(project->agent);
    pthread_cond_broadcast(&project->to_fetch);
    pthread_cond_broadcast(&project->to_upload);
    agent_unlock(project->agent);
    for (int i = 0; i < COURIERS; i++)
        http_interrupt(couriers[i]->http);
    for (int i = 0; i < COURIERS; i++)
        pthread_join(couriers[i]->thread, NULL);
}

void project_free(struct project *project)
{
    struct courier *couriers[COURIERS];

    list_couriers(project, couriers);
    for (int i = 0; i < COURIERS; i++)
        http_close(couriers[i]->http);
    trust_free(&project->trust);
    free(project);
}

/* Returns whether a station or the saver still has one of its tasks. */
static bool cancel_unfinished(struct project *project)
{
    bool is_busy = false;

    for (struct task *task = project->agent->tasks, *next; task; task = next) {
        next = task->next;
        if (task->project != project)
            continue;
        is_busy |= task->is_taken || task->stage == STAGE_UNSAVED;
        if (task->stage <= STAGE_READY)
            task_cancel(task);
    }
    return is_busy;
}

void project_retire(struct project *project)
{
    struct agent *agent = project->agent;
    int kept = 0;

    agent_unlock(agent);
    project_stop(project);
    agent_lock(agent);
    while (cancel_unfinished(project))
        agent_wait(agent, clock_monotonic_ms() + 100);
    agent_unlock(agent);
    sync_farewell(project);
    folder_remove(project->folder.text);
    agent_lock(agent);
    for (struct task *task = agent->tasks, *next; task; task = next) {
        next = task->next;
        if (task->project == project)
            task_free(task);
    }
    for (int i = 0; i < agent->project_count; i++)
        if (agent->projects[i] != project)
            agent->projects[kept++] = agent->projects[i];
    agent->project_count = kept;
    log_line("Left %s.", project->membership.name);
    project_free(project);
}

int64_t project_retry_at_ms(const struct http *http)
{
    return clock_monotonic_ms() + LESSER(http_retry_after_ms(http), RETRY_AFTER_LONGEST_MS);
}
