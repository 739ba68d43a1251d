/* A sync: the host's devices, then its reports, then the tasks that it holds, then new ones. */
#include <stdlib.h>

#include "server/schedule/visit.h"

static int place_of_uuid(const struct visit *visit, const char *uuid)
{
    int place = 0;

    while (place < visit->device_count && !text_equal(visit->devices[place].device.id, uuid))
        place++;
    return place;
}

static int place_of_task(const struct visit *visit, const struct task_row *task)
{
    int place = 0;

    while (place < visit->device_count - 1 && visit->devices[place].id != task->device_id)
        place++;
    return place;
}

static bool same_description(const struct device *a, const struct device *b)
{
    return a->kind == b->kind && a->arch == b->arch && a->driver == b->driver &&
           a->memory_bytes == b->memory_bytes && text_equal(a->model, b->model) &&
           text_equal(a->machine, b->machine);
}

static bool record_devices(struct visit *visit, struct error *err)
{
    bool is_listed[HOST_MAX_KNOWN_DEVICES] = {false};
    struct db *db = visit->schedule->db;
    bool ok = db_devices_of_host(db, visit->host.id, visit->devices, &visit->device_count, err);

    for (int i = 0; ok && i < visit->request->device_count; i++) {
        const struct device *device = &visit->request->devices[i].device;
        const int place = place_of_uuid(visit, device->id);

        if (place == HOST_MAX_KNOWN_DEVICES)
            return error_set(err, ERR_INVALID,
                             "this host has had more than %d devices: join again as a new host",
                             HOST_MAX_KNOWN_DEVICES);
        struct device_row *row = &visit->devices[place];
        visit->device_count = GREATER(visit->device_count, place + 1);
        is_listed[place] = true;
        if (row->is_present && same_description(&row->device, device))
            continue;
        row->device = *device;
        row->is_present = true;
        ok = db_device_save(db, visit->host.id, row, err);
    }
    for (int place = 0; ok && place < visit->device_count; place++) {
        if (visit->devices[place].is_present && !is_listed[place]) {
            visit->devices[place].is_present = false;
            ok = db_device_save(db, visit->host.id, &visit->devices[place], err);
        }
    }
    return ok;
}

static bool take_reports(struct visit *visit, struct error *err)
{
    struct sync_reply *reply = visit->reply;

    for (int i = 0; i < visit->request->report_count; i++)
        if (!visit_take_report(visit, &visit->request->reports[i],
                               &reply->answers[reply->answer_count++], err))
            return false;
    return true;
}

static void count_held(struct visit *visit, const struct task_row *task)
{
    visit->held_counts[place_of_task(visit, task)]++;
    visit->held_count++;
}

/* A host that was away keeps its task if the unit still wants one. If another host has taken its
 * place, it may still finish first, so it is told to stop only once that would be of no use. */
static bool take_back(struct visit *visit, const struct task_row *task, bool *may_go_on,
                      struct error *err)
{
    struct schedule *schedule = visit->schedule;
    struct live_tasks live = {0};
    struct unit_row unit = {0};
    bool ok = db_unit_get(schedule->db, task->unit_id, &unit, err) &&
              db_live_tasks(schedule->db, task->unit_id, &live, err);

    *may_go_on = ok && unit.state == UNIT_OPEN && schedule->now_clock < task->deadline_clock &&
                 quorum_admits(schedule->policy.independence, &live, &task->origin);
    if (*may_go_on && unit.wanted > 0) {
        ok = db_task_move(schedule->db, task, TASK_LEASED, NULL, schedule->wall_ms, err) &&
             schedule_settle(schedule, task->unit_id, err);
        count_held(visit, task);
    }
    text_free(&unit.spec);
    db_live_tasks_free(&live);
    return ok;
}

/* For a task that the host holds, but that is not leased to it. */
static bool review_stray(struct visit *visit, int64_t id, struct error *err)
{
    struct task_row task = {0};
    bool may_go_on = false;

    if (!db_task_get(visit->schedule->db, id, &task, err) && err->code != ERR_NOT_FOUND)
        return false;
    if (task.host_id == visit->host.id && task.state == TASK_EXPIRED &&
        !take_back(visit, &task, &may_go_on, err))
        return false;
    if (!may_go_on)
        visit->reply->cancelled[visit->reply->cancelled_count++] = id;
    return true;
}

static bool offer_again(struct visit *visit, const struct task_row *task, struct error *err)
{
    struct unit_row unit = {0};
    const bool ok = db_unit_get(visit->schedule->db, task->unit_id, &unit, err) &&
                    visit_offer(visit, task, &unit, place_of_task(visit, task), err);

    text_free(&unit.spec);
    return ok;
}

static bool awaits_file(const struct sync_reply *reply, int64_t task)
{
    for (int i = 0; i < reply->answer_count; i++)
        if (reply->answers[i].task == task && reply->answers[i].answer == ANSWER_NEEDS_FILE)
            return true;
    return false;
}

static bool review_leased(struct visit *visit, struct task_row *task, struct error *err)
{
    struct schedule *schedule = visit->schedule;
    const bool is_held =
        sync_request_holds(visit->request, task->id) || awaits_file(visit->reply, task->id);

    if (!is_held && task->sync_number != visit->request->number)
        return schedule_end_task(schedule, task, TASK_RETURNED, NULL, err);
    if (schedule->now_clock >= task->deadline_clock) {
        if (sync_request_holds(visit->request, task->id))
            visit->reply->cancelled[visit->reply->cancelled_count++] = task->id;
        return schedule_note_problem(schedule, task->unit_id, "was taken back",
                                     "it ran past the deadline", err) &&
               schedule_end_task(schedule, task, TASK_EXPIRED, "it ran past the deadline", err);
    }
    count_held(visit, task);
    return is_held || offer_again(visit, task, err);
}

/* Both lists are in order of id. */
static bool reconcile(struct visit *visit, struct error *err)
{
    const struct sync_request *request = visit->request;
    struct task_row *leased;
    int count, next = 0;
    bool ok = db_tasks_leased_to(visit->schedule->db, visit->host.id, &leased, &count, err);

    for (int i = 0; ok && i < request->held_count; i++) {
        while (next < count && leased[next].id < request->held[i])
            next++;
        if ((next == count || leased[next].id != request->held[i]) &&
            (i == 0 || request->held[i] != request->held[i - 1]))
            ok = review_stray(visit, request->held[i], err);
    }
    for (int i = 0; ok && i < count; i++)
        ok = review_leased(visit, &leased[i], err);
    free(leased);
    return ok;
}

static bool lease_work(struct visit *visit, bool is_repeat, bool *is_hungry, struct error *err)
{
    for (int i = 0; i < visit->request->device_count; i++) {
        const struct device_request *wish = &visit->request->devices[i];
        const int before = visit->reply->lease_count;

        if (wish->want_ms == 0 || wish->want_tasks == 0)
            continue;
        if (!is_repeat && !visit_lease(visit, wish, place_of_uuid(visit, wish->device.id), err))
            return false;
        *is_hungry |= visit->reply->lease_count == before;
        /* A repeat looks for nothing, so work may be waiting. */
        visit->reply->more |= is_repeat;
    }
    return true;
}

static bool run_visit(struct visit *visit, const char *network, bool *is_hungry, struct error *err)
{
    struct schedule *schedule = visit->schedule;
    const struct sync_request *request = visit->request;
    const bool is_repeat = request->number == visit->host.sync_number;

    visit->reply->last_number = GREATER(request->number, visit->host.sync_number);
    if (request->number < visit->host.sync_number)
        return *is_hungry = true;
    visit->host.sync_number = request->number;
    visit->host.bundle_formats = request->bundle_formats;
    text_copy_printable(visit->host.origin.network, sizeof visit->host.origin.network, network);
    return db_host_synced(schedule->db, &visit->host, request->version, schedule->wall_ms,
                          schedule->now_clock + schedule->policy.lease_ms, err) &&
           record_devices(visit, err) && take_reports(visit, err) && reconcile(visit, err) &&
           lease_work(visit, is_repeat, is_hungry, err);
}

bool schedule_sync(struct schedule *schedule, int64_t host_id, const char *network,
                   const struct sync_request *request, struct sync_reply *reply, bool *is_hungry,
                   struct error *err)
{
    struct visit *visit = memory_new(1, sizeof *visit);

    visit->schedule = schedule;
    visit->request = request;
    visit->reply = reply;
    /* A third of the lease, so that one lost sync costs nothing. */
    *reply =
        (struct sync_reply){.renew_ms = schedule->policy.lease_ms / 3, .documents = json_array()};
    reply->answers =
        arena_new(&reply->arena, (size_t)request->report_count, sizeof *reply->answers);
    reply->leases = arena_new(&reply->arena, SYNC_MAX_LEASES, sizeof *reply->leases);
    reply->cancelled =
        arena_new(&reply->arena, (size_t)request->held_count, sizeof *reply->cancelled);
    *is_hungry = false;
    const bool ok = db_host_get(schedule->db, host_id, &visit->host, err) &&
                    run_visit(visit, network, is_hungry, err);
    free(visit);
    return ok;
}
