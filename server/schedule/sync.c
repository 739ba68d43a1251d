/* A sync: the host's devices, then its reports, then the tasks that it holds, then new ones. */
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "server/schedule/records.h"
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

/* It may have been waiting for the writer, behind the revocation. */
static bool check_token(const struct visit *visit, struct error *err)
{
    return !visit->host.is_revoked ||
           error_set(err, ERR_NO_LOGIN, "this host's token has been revoked");
}

/* The last refusal of a sync: those come before any row is changed. */
static bool read_devices(struct visit *visit, struct error *err)
{
    if (!db_devices_of_host(visit->schedule->db, visit->host.id, visit->devices,
                            &visit->device_count, err))
        return false;
    int count = visit->device_count;

    for (int i = 0; i < visit->request->device_count; i++)
        count += place_of_uuid(visit, visit->request->devices[i].device.id) == visit->device_count;
    return count <= HOST_MAX_KNOWN_DEVICES ||
           error_set(err, ERR_INVALID,
                     "this host has had more than %d devices: join again as a new host",
                     HOST_MAX_KNOWN_DEVICES);
}

static bool record_devices(struct visit *visit, struct error *err)
{
    bool is_listed[HOST_MAX_KNOWN_DEVICES] = {false};
    struct db *db = visit->schedule->db;
    bool ok = true;

    for (int i = 0; ok && i < visit->request->device_count; i++) {
        const struct device *device = &visit->request->devices[i].device;
        const int place = place_of_uuid(visit, device->id);
        struct device_row *row = &visit->devices[place];
        if (place == visit->device_count)
            visit->devices[visit->device_count++] = (struct device_row){0};
        is_listed[place] = true;
        if (row->is_present && same_description(&row->device, device))
            continue;
        /* What it has proved, it proved with that driver. */
        if (row->id &&
            (row->device.driver != device->driver || !text_equal(row->device.model, device->model)))
            records_conduct(visit->schedule, row->id)->is_in_doubt = true;
        row->device = *device;
        row->is_present = true;
        ok = row->id ? db_device_save(db, visit->host.id, row, err)
                     : db_device_add(db, visit->host.id, row, visit->schedule->last_stamp, err);
    }
    for (int place = 0; ok && place < visit->device_count; place++) {
        if (visit->devices[place].is_present && !is_listed[place]) {
            visit->devices[place].is_present = false;
            ok = db_device_save(db, visit->host.id, &visit->devices[place], err);
        }
    }
    return ok;
}

/* An agent that is stopping lists no device. It keeps the tasks that it holds, and its devices stay
 * registered, as those of a host that has fallen silent do. */
static bool record_presence(struct visit *visit, struct error *err)
{
    const bool is_online = visit->request->device_count > 0;

    return (is_online == visit->host.is_online ||
            db_host_set_online(visit->schedule->db, visit->host.id, is_online, err)) &&
           (!is_online || record_devices(visit, err));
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

/* A host that was away keeps its task if the unit still wants one. If another host has taken its
 * place, it may still finish first, so it is told to stop only once that would be of no use. */
static bool take_back(struct visit *visit, const struct task_row *task, bool *may_go_on,
                      struct error *err)
{
    struct docket *docket = &visit->docket;

    if (!docket_open(docket, task->unit_id, err) || !docket_read_tasks(docket, err))
        return false;
    *may_go_on = docket_is_undecided(docket) && !docket->batch->row.distrust[0] &&
                 visit->schedule->now_clock < task->deadline_clock &&
                 visit_is_admitted(visit, &task->origin);
    if (!*may_go_on || docket->unit.wanted == 0)
        return true;
    visit_count_held(visit, task, place_of_task(visit, task));
    return docket_move_task(docket, task, TASK_LEASED, NULL, err) && docket_settle(docket, err);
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

static bool awaits_file(const struct sync_reply *reply, int64_t task)
{
    for (int i = 0; i < reply->answer_count; i++)
        if (reply->answers[i].task == task && reply->answers[i].answer == ANSWER_NEEDS_FILE)
            return true;
    return false;
}

static bool end_task(struct visit *visit, const struct task_row *task, enum task_state state,
                     const char *message, struct error *err)
{
    if (sync_request_holds(visit->request, task->id))
        visit->reply->cancelled[visit->reply->cancelled_count++] = task->id;
    return (!message || schedule_note_problem(visit->schedule, task->unit_id, "was taken back",
                                              message, err)) &&
           docket_open(&visit->docket, task->unit_id, err) &&
           docket_end_task(&visit->docket, task, state, message, err);
}

static bool review_leased(struct visit *visit, const struct task_row *task, struct error *err)
{
    const bool is_held =
        sync_request_holds(visit->request, task->id) || awaits_file(visit->reply, task->id);
    struct batch *batch;

    if (!board_find(&visit->schedule->board, UNIT_BATCH(task->unit_id), &batch, err))
        return false;
    /* The job that cancels its batch may not have come to it yet. */
    if (!batch_is_unfinished(&batch->row) || batch->row.distrust[0])
        return end_task(visit, task, TASK_CANCELLED, NULL, err);
    if (!is_held && task->sync_number != visit->request->number)
        return end_task(visit, task, TASK_RETURNED, NULL, err);
    if (visit->schedule->now_clock >= task->deadline_clock)
        return end_task(visit, task, TASK_EXPIRED, "it ran past the deadline", err);
    visit_count_held(visit, task, place_of_task(visit, task));
    if (is_held)
        return true;
    if (!docket_open(&visit->docket, task->unit_id, err))
        return false;
    visit_offer(visit, task, place_of_task(visit, task));
    return true;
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

static bool lease_work(struct visit *visit, bool is_repeat, uint32_t *hungry, struct error *err)
{
    for (int i = 0; i < visit->request->device_count; i++) {
        const struct device_request *wish = &visit->request->devices[i];
        const int place = place_of_uuid(visit, wish->device.id);
        bool may_work, is_hungry = true;
        struct record record;

        if (!db_record_get(visit->schedule->db, visit->devices[place].id, &record, err) ||
            !visit_admit_device(visit, wish, place, &record, &may_work, err))
            return false;
        if (wish->takes_run && !is_repeat && !visit_lease_run(visit, wish, place, &record, err))
            return false;
        visit->reply->more |= wish->takes_run && is_repeat;
        if (!may_work)
            continue;
        if (!is_repeat && !visit_lease(visit, wish, place, &record, &is_hungry, err))
            return false;
        *hungry |= (uint32_t)is_hungry << i;
        /* A repeat looks for nothing, so work may be waiting. */
        visit->reply->more |= is_repeat;
    }
    return true;
}

static bool run_visit(struct visit *visit, const char *network, uint32_t *hungry, struct error *err)
{
    struct schedule *schedule = visit->schedule;
    const struct sync_request *request = visit->request;
    const bool is_repeat = request->number == visit->host.sync_number;

    visit->reply->account_id = visit->host.origin.account_id;
    visit->reply->last_number = GREATER(request->number, visit->host.sync_number);
    if (request->number < visit->host.sync_number) {
        *hungry = UINT32_MAX;
        return true;
    }
    visit->host.sync_number = request->number;
    visit->host.bundle_formats = request->bundle_formats;
    text_copy_printable(visit->host.origin.network, sizeof visit->host.origin.network, network);
    return read_devices(visit, err) &&
           db_host_synced(schedule->db, &visit->host, request->version, schedule->wall_ms,
                          schedule->now_clock + schedule->policy.lease_ms, err) &&
           record_presence(visit, err) && take_reports(visit, err) && reconcile(visit, err) &&
           records_save(schedule, err) && lease_work(visit, is_repeat, hungry, err);
}

bool schedule_sync(struct schedule *schedule, int64_t host_id, const char *network,
                   const struct sync_request *request, struct sync_reply *reply, uint32_t *hungry,
                   struct error *err)
{
    struct visit visit;

    memset(&visit, 0, offsetof(struct visit, devices));
    visit.schedule = visit.docket.schedule = schedule;
    visit.request = request;
    visit.reply = reply;
    /* A third of the lease, so that one lost sync costs nothing. */
    *reply = (struct sync_reply){.renew_ms = schedule->policy.lease_ms / 3};
    reply->answers =
        arena_new(&reply->arena, (size_t)request->report_count, sizeof *reply->answers);
    reply->cancelled =
        arena_new(&reply->arena, (size_t)request->held_count, sizeof *reply->cancelled);
    *hungry = 0;
    const bool ok = db_host_get(schedule->db, host_id, &visit.host, err) &&
                    check_token(&visit, err) && run_visit(&visit, network, hungry, err);
    docket_free(&visit.docket);
    return ok;
}
