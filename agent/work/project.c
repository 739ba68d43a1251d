#include <stdlib.h>

#include "agent/work/outbox.h"
#include "agent/work/threads.h"
#include "common/log.h"
#include "common/thread.h"

#define COURIERS (2 + FETCHERS + UPLOADERS)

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
    courier->thread = thread_start(work, courier);
}

static void take_up_report(void *project, const struct report *report, struct saved_group *group)
{
    struct task *task = task_add(project, report->task);

    task->report = *report;
    task->saved = group;
    json_incref(task->report.outputs);
    task->stage = STAGE_UNSENT;
}

struct project *project_start(struct agent *agent, const struct membership *membership)
{
    struct project *project = memory_new(1, sizeof *project);

    project->agent = agent;
    project->membership = *membership;
    project->folder = folder_of_project(agent->folder, membership);
    project->must_sync = true;
    project->sync_number = 1;
    outbox_recover(project->folder.text, take_up_report, project);
    log_line("Working for %s at %s, as %s.", membership->name, membership->link.url.text,
             membership->account);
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
    free(project);
}
