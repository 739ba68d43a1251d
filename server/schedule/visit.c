#include "server/schedule/visit.h"

#include "server/schedule/input_names.h"

void visit_offer(struct visit *visit, const struct task_row *task, int place)
{
    const struct docket *docket = &visit->docket;
    struct sync_reply *reply = visit->reply;

    reply->leases =
        arena_grow(&reply->arena, reply->leases, reply->lease_count, sizeof *reply->leases);
    reply->leases[reply->lease_count++] =
        (struct lease){.task = task->id,
                       .device = arena_string(&reply->arena, visit->devices[place].device.id),
                       .batch = arena_string(&reply->arena, docket->batch->row.name),
                       .is_run = docket->batch->row.is_run,
                       .unit_number = UNIT_NUMBER(docket->unit.id),
                       .bundle = docket->batch->manifest->id,
                       .spec = input_names_leave_out(&reply->arena, docket->unit.spec.bytes),
                       .estimate_ms = memos_pace_ms(visit->schedule->memos, task->device_id,
                                                    docket->lane->row.id)};
}

void visit_count_held(struct visit *visit, const struct task_row *task, int place)
{
    visit->loads[place].count++;
    visit->loads[place].estimate_ms += task->estimate_ms;
    visit->held_count++;
}

bool visit_is_admitted(const struct visit *visit, const struct origin *origin)
{
    const struct live_tasks *live = &visit->docket.live;

    for (int i = 0; i < live->count; i++)
        if (live->tasks[i].row.host_id == visit->host.id)
            return false;
    return quorum_admits(visit->schedule->policy.independence, live, origin);
}
