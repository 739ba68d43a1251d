#include "agent/work/live.h"

#include <stdlib.h>

#include "agent/work/guard.h"
#include "agent/work/task.h"

#define KEPT_BYTES (2 * MIB)
#define SYNC_GAP_MS 40
/* With base64, and beside the most reports, this keeps a sync within its limit. */
#define SYNC_LOG_BYTES (512 * KIB)

struct live {
    int64_t attempt;
    struct log_tail tails[LOG_STREAMS];
    int64_t sent_bytes[LOG_STREAMS];
    bool is_announced, was_paused; /* as the server has it */
};

void live_note_change(struct task *task)
{
    if (task->is_run)
        agent_notify(task->project->agent);
}

void live_begin_attempt(struct task *task)
{
    const int64_t attempt = task->live ? task->live->attempt + 1 : 1;

    if (!task->is_run)
        return;
    live_free(task);
    task->live = memory_copy(&(struct live){.attempt = attempt}, sizeof *task->live);
    live_note_change(task);
}

void live_add(struct task *task, int stream, const void *bytes, size_t size)
{
    if (!task->live)
        return;
    struct log_tail *tail = &task->live->tails[stream];

    log_tail_add(tail, &(struct log_part){log_tail_end(tail), (int64_t)size, bytes}, KEPT_BYTES);
    live_note_change(task);
}

void live_free(struct task *task)
{
    for (int i = 0; task->live && i < LOG_STREAMS; i++)
        log_tail_clear(&task->live->tails[i]);
    free(task->live);
    task->live = NULL;
}

/* Runs lie at the head of the agent's list. */
static bool is_among_runs(const struct task *task)
{
    return task && task->is_run;
}

bool live_takes_run(const struct project *project, const struct station *station)
{
    for (const struct task *task = project->agent->tasks; is_among_runs(task); task = task->next)
        if (task->station == station && task->stage <= STAGE_READY)
            return false;
    return project_takes_programs(project) && guard_takes_work(project) && !station->verdict &&
           station->sample.is_present && project_may_use(project, station);
}

static bool has_news(const struct project *project, const struct task *task)
{
    const struct live *live = task->live;

    return task->project == project && live && task->stage == STAGE_READY && !task->is_cancelled &&
           (!live->is_announced || live->was_paused != task->is_paused ||
            live->sent_bytes[0] < log_tail_end(&live->tails[0]) ||
            live->sent_bytes[1] < log_tail_end(&live->tails[1]));
}

int64_t live_due_ms(const struct project *project)
{
    const struct agent *agent = project->agent;

    for (int i = 0; i < agent->station_count; i++)
        if (!project->has_offered_run[i] && live_takes_run(project, &agent->stations[i]))
            return project->synced_ms + SYNC_GAP_MS;
    for (const struct task *task = agent->tasks; is_among_runs(task); task = task->next)
        if (has_news(project, task))
            return project->synced_ms + SYNC_GAP_MS;
    return INT64_MAX;
}

void live_add_pieces(struct project *project, struct sync_request *request)
{
    const struct agent *agent = project->agent;
    int count = 0;

    for (int i = 0; i < agent->station_count; i++)
        project->has_offered_run[i] = live_takes_run(project, &agent->stations[i]);
    for (const struct task *task = agent->tasks; is_among_runs(task); task = task->next)
        count += has_news(project, task) && count < HOST_MAX_DEVICES;
    request->logs = arena_new(&request->arena, (size_t)count, sizeof *request->logs);
    for (const struct task *task = agent->tasks; request->log_count < count; task = task->next) {
        if (!has_news(project, task))
            continue;
        struct log_piece *piece = &request->logs[request->log_count++];

        *piece = (struct log_piece){task->report.task, task->live->attempt,
                                    .is_paused = task->is_paused};
        for (int i = 0; i < LOG_STREAMS; i++)
            piece->parts[i] =
                log_tail_read(&task->live->tails[i], task->live->sent_bytes[i],
                              SYNC_LOG_BYTES / LOG_STREAMS / GREATER(count, 1), &request->arena);
    }
}

void live_note_sent(struct project *project, const struct sync_request *request)
{
    for (int k = 0; k < request->log_count; k++) {
        const struct log_piece *piece = &request->logs[k];
        const struct task *task = task_find(project, piece->task);

        if (!task || !task->live || task->live->attempt != piece->attempt)
            continue;
        task->live->is_announced = true;
        task->live->was_paused = piece->is_paused;
        for (int i = 0; i < LOG_STREAMS; i++)
            task->live->sent_bytes[i] = piece->parts[i].offset + piece->parts[i].size;
    }
}
