#include "server/schedule/schedule.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/file.h"

#define MEMO_SLOTS 65536
#define STAMPS_PER_MS 1024
#define EXPIRIES_AT_ONCE 256

bool schedule_start(struct schedule *schedule, struct error *err)
{
    struct project_row project;

    if (!db_project_get(schedule->db, &project, err))
        return false;
    schedule->now_clock = project.now_clock;
    /* Stamps are used more slowly than this rises. So a database put back to an older state, by
     * whatever means, still gives out none that its lost future did. */
    schedule->last_stamp = GREATER(project.last_stamp, schedule->wall_ms * STAMPS_PER_MS);
    schedule->memos = memory_new(MEMO_SLOTS, sizeof *schedule->memos);
    return true;
}

void schedule_free(struct schedule *schedule)
{
    free(schedule->memos);
    free(schedule->news.cancelled_hosts);
}

bool schedule_save(struct schedule *schedule, struct error *err)
{
    return db_project_advance(schedule->db, schedule->now_clock, schedule->last_stamp, err);
}

void schedule_forget(struct schedule *schedule)
{
    free(schedule->memos);
    schedule->memos = memory_new(MEMO_SLOTS, sizeof *schedule->memos);
}

int64_t schedule_stamp(struct schedule *schedule)
{
    return ++schedule->last_stamp;
}

struct memo *schedule_memo(struct schedule *schedule, int64_t device_id, int64_t lane_id)
{
    struct memo *memo =
        &schedule->memos[((uint64_t)device_id * 40503 + (uint64_t)lane_id) % MEMO_SLOTS];

    if (memo->device_id != device_id || memo->lane_id != lane_id)
        *memo = (struct memo){.device_id = device_id, .lane_id = lane_id};
    return memo;
}

bool schedule_end_task(struct schedule *schedule, const struct task_row *task,
                       enum task_state state, const char *message, struct error *err)
{
    return db_task_move(schedule->db, task, state, message, schedule->wall_ms, err) &&
           schedule_settle(schedule, task->unit_id, err);
}

bool schedule_note_problem(struct schedule *schedule, int64_t unit_id, const char *what,
                           const char *detail, struct error *err)
{
    const struct path problem =
        path_printf("unit %" PRId64 " %s: %s", UNIT_NUMBER(unit_id), what, detail);

    return db_batch_note_problem(schedule->db, UNIT_BATCH(unit_id), problem.text, err);
}

bool schedule_expire(struct schedule *schedule, struct error *err)
{
    bool ok = true;

    for (int done = 0; ok && done < EXPIRIES_AT_ONCE; done++) {
        struct task_row *tasks = NULL;
        int64_t host_id;
        int count = 0;

        if (!db_host_overdue(schedule->db, schedule->now_clock, &host_id, err))
            return false;
        if (!host_id)
            break;
        ok = db_tasks_leased_to(schedule->db, host_id, &tasks, &count, err) &&
             db_host_go_offline(schedule->db, host_id, err);
        for (int i = 0; ok && i < count; i++, done++)
            ok = schedule_end_task(schedule, &tasks[i], TASK_EXPIRED, NULL, err);
        free(tasks);
    }
    return ok;
}
