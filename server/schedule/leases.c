/* Finding work for a device. Batches are served oldest first. */
#include <string.h>

#include "server/schedule/match.h"
#include "server/schedule/visit.h"

/* Bounds one request's cost. The memo lets the next request go on from there. */
#define MOST_PASSED_OVER 256

struct search {
    struct visit *visit;
    const struct device_request *wish;
    int place;
    int64_t want_ms;
    int want_tasks, passed_over;
    struct unit_row unit;
    struct live_tasks live;
};

bool visit_find_batch(struct visit *visit, int64_t unit_id, struct error *err)
{
    return (visit->manifest && visit->batch.id == UNIT_BATCH(unit_id)) ||
           catalog_of_unit(visit->schedule->catalog, visit->schedule->db, unit_id, &visit->batch,
                           &visit->manifest, err);
}

bool visit_offer(struct visit *visit, const struct task_row *task, const struct unit_row *unit,
                 int place, struct error *err)
{
    struct schedule *schedule = visit->schedule;
    struct sync_reply *reply = visit->reply;
    json_t *values;

    if (!visit_find_batch(visit, unit->id, err) ||
        !json_parse(unit->spec.bytes, unit->spec.size, &values, err))
        return false;
    json_array_append_new(reply->documents, values);
    reply->leases[reply->lease_count++] =
        (struct lease){task->id,
                       arena_string(&reply->arena, visit->devices[place].device.id),
                       arena_string(&reply->arena, visit->batch.name),
                       UNIT_NUMBER(unit->id),
                       visit->manifest->id,
                       values,
                       schedule_memo(schedule, task->device_id, unit->lane_id)->run_ms};
    return true;
}

static bool lease_unit(struct search *search, const struct memo *memo, struct error *err)
{
    struct visit *visit = search->visit;
    struct schedule *schedule = visit->schedule;
    const struct device_row *device = &visit->devices[search->place];
    const struct task_row task = {schedule_stamp(schedule),
                                  search->unit.id,
                                  visit->host.id,
                                  device->id,
                                  visit->host.origin,
                                  visit->request->number,
                                  schedule->now_clock + schedule->policy.deadline_ms,
                                  TASK_LEASED};
    const bool is_fresh = search->unit.position > POSITION_FRESH;

    /* Until its length is known, one task is taken to be enough. */
    search->want_ms -= memo->run_ms ? memo->run_ms : search->want_ms;
    search->want_tasks--;
    visit->held_count++;
    return db_task_add(schedule->db, &task, &device->device, schedule->wall_ms, err) &&
           db_unit_queue(schedule->db, task.unit_id, search->unit.wanted - 1,
                         is_fresh ? task.id : search->unit.position, err) &&
           visit_offer(visit, &task, &search->unit, search->place, err);
}

static bool wants_more(const struct search *search)
{
    return search->want_ms > 0 && search->want_tasks > 0 &&
           search->visit->held_count < SYNC_MAX_HELD &&
           search->visit->reply->lease_count < SYNC_MAX_LEASES;
}

static bool may_take_begun(struct search *search, struct memo *memo, bool *may_take,
                           struct error *err)
{
    struct schedule *schedule = search->visit->schedule;
    int64_t troubles, latest_ms;

    memo->passed_position = search->unit.position;
    if (!db_live_tasks(schedule->db, search->unit.id, &search->live, err) ||
        !db_task_troubles(schedule->db, search->unit.id, memo->device_id, &troubles, &latest_ms,
                          err))
        return false;
    const int64_t rest_ms = match_rest_left_ms(troubles, schedule->wall_ms - latest_ms);
    if (rest_ms && (!memo->revisit_clock || schedule->now_clock + rest_ms < memo->revisit_clock))
        memo->revisit_clock = schedule->now_clock + rest_ms;
    *may_take = !rest_ms && quorum_admits(schedule->policy.independence, &search->live,
                                          &search->visit->host.origin);
    search->passed_over += !*may_take;
    return true;
}

static bool search_lane(struct search *search, int64_t lane_id, struct error *err)
{
    struct visit *visit = search->visit;
    struct schedule *schedule = visit->schedule;
    struct memo *memo = schedule_memo(schedule, visit->devices[search->place].id, lane_id);
    const char *network = visit->host.origin.network;

    if (!text_equal(memo->network, network) ||
        (memo->revisit_clock && memo->revisit_clock <= schedule->now_clock))
        memo->passed_position = memo->revisit_clock = 0;
    memcpy(memo->network, network, sizeof memo->network);
    while (wants_more(search)) {
        const bool only_fresh = search->passed_over == MOST_PASSED_OVER;
        bool may_take = true;

        visit->reply->more |= only_fresh;
        if (!db_unit_queued_after(schedule->db, lane_id,
                                  only_fresh ? POSITION_FRESH : memo->passed_position,
                                  &search->unit, err))
            return false;
        if (!search->unit.id)
            break;
        if ((search->unit.position < POSITION_FRESH &&
             !may_take_begun(search, memo, &may_take, err)) ||
            (may_take && !lease_unit(search, memo, err)))
            return false;
    }
    if (memo->revisit_clock)
        visit->reply->renew_ms =
            LESSER(visit->reply->renew_ms, memo->revisit_clock - schedule->now_clock);
    return true;
}

static bool suits(const struct search *search, const struct manifest *manifest,
                  const struct lane_row *lane)
{
    for (int i = 0; i < search->wish->refused_count; i++)
        if (hash_equal(&search->wish->refused[i], &manifest->id))
            return false;
    return match_device(manifest, lane->memory_bytes, search->visit->host.bundle_formats,
                        &search->wish->device) == MATCH_YES;
}

bool visit_lease(struct visit *visit, const struct device_request *wish, int place,
                 struct error *err)
{
    struct schedule *schedule = visit->schedule;
    const int allowed =
        match_allowance(visit->devices[place].agreed_count) - visit->held_counts[place];
    struct search search = {visit, wish, place, wish->want_ms,
                            .want_tasks = LESSER(wish->want_tasks, allowed)};
    const struct manifest *manifest;
    struct lane_row lane = {0};
    bool ok = true;

    while (ok && wants_more(&search) && (ok = db_lane_next(schedule->db, &lane, err)) && lane.id)
        ok = catalog_get(schedule->catalog, schedule->db, lane.bundle_id, &manifest, err) &&
             (!suits(&search, manifest, &lane) || search_lane(&search, lane.id, err));
    visit->reply->more |= visit->reply->lease_count == SYNC_MAX_LEASES;
    text_free(&search.unit.spec);
    db_live_tasks_free(&search.live);
    return ok;
}
