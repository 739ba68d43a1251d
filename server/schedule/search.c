#include "server/schedule/search.h"

#include "server/schedule/match.h"
#include "server/schedule/trial.h"
#include "server/schedule/witness.h"

/* Bounds one request's cost. The memos let the next request go on from there. */
#define MOST_PASSED_OVER 256
#define LEAST_GUESS_MS 1000
/* Restarts and lost replies lose tasks too. But a host that loses every one must not be given the
 * same unit without end, since each look at a unit reads all the tasks that it has had. */
#define LOSSES_A_TROUBLE 8
/* With more begun units than this waiting, beside a share of those that are out, the other models
 * are evidently not keeping up. */
#define BACKLOG_FOR_OTHER_MODELS 64
#define LEAST_LEFT_TO_OTHER_MODELS 4

/* The hosts of an account share what they learn of its own units, so a
 * cluster passes over each once, and not once for each device. */
struct walk {
    struct memo shared, own;
    int64_t position; /* the begun units up to here have been looked at */
    int64_t pace_ms;
    int leased_count;
    bool has_passed_any, is_summons;
};

/* Until any host has reported, a task takes at least as long as the first has been out. */
static int64_t estimate_ms(struct lane *lane, const struct walk *walk, int64_t now_clock)
{
    if (walk->pace_ms || lane->row.run_ms)
        return walk->pace_ms ? walk->pace_ms : lane->row.run_ms;
    if (!lane->first_lease_clock)
        lane->first_lease_clock = GREATER(now_clock, 1);
    return GREATER(now_clock - lane->first_lease_clock, LEAST_GUESS_MS);
}

static bool lease_unit(struct search *search, struct walk *walk, struct error *err)
{
    struct visit *visit = search->visit;
    struct schedule *schedule = visit->schedule;
    struct docket *docket = &visit->docket;
    const struct device_row *device = &visit->devices[search->place];
    const struct task_row task = {
        .id = schedule_stamp(schedule),
        .unit_id = docket->unit.id,
        .host_id = visit->host.id,
        .device_id = device->id,
        .origin = visit->host.origin,
        .sync_number = visit->request->number,
        .leased_clock = schedule->now_clock,
        .deadline_clock = schedule->now_clock + schedule->policy.deadline_ms,
        .estimate_ms = estimate_ms(docket->lane, walk, schedule->now_clock),
        .state = TASK_LEASED,
        .is_summoned = walk->is_summons,
        .standing = standing_of(search->record),
        .suspicion = standing_suspicion(search->record)};

    /* Until its length is known, one task is taken to be enough. */
    search->want_ms -= walk->pace_ms ? walk->pace_ms : search->want_ms;
    search->want_tasks--;
    walk->leased_count++;
    visit_count_held(visit, &task, search->place);
    trial_note_lease(schedule, docket->batch);
    visit_offer(visit, &task, search->place);
    return docket_lease(docket, &task, &device->device, err);
}

bool search_take_summoned(struct search *search, struct error *err)
{
    const struct visit *visit = search->visit;
    struct walk walk = {.pace_ms =
                            memos_pace_ms(visit->schedule->memos, visit->devices[search->place].id,
                                          visit->docket.lane->row.id),
                        .is_summons = true};

    return lease_unit(search, &walk, err);
}

bool search_wants_more(const struct search *search)
{
    return search->want_ms > 0 && search->want_tasks > 0 &&
           search->visit->held_count < SYNC_MAX_HELD &&
           search->visit->reply->lease_count < SYNC_MAX_LEASES;
}

/* If all that the unit wants is duplicates, how long until this device is quick enough for one. */
static int64_t duplicate_left_ms(const struct docket *docket, int64_t pace_ms)
{
    if (docket->unit.wanted > quorum_overdue_count(&docket->live))
        return 0;
    const struct live_task *oldest = docket->live.tasks;

    while (!quorum_is_overdue(&oldest->row))
        oldest++;
    return match_duplicate_left_ms(pace_ms, docket->schedule->now_clock - oldest->row.leased_clock);
}

static bool rest_left_ms(const struct search *search, const struct walk *walk, int64_t *left_ms,
                         struct error *err)
{
    const struct docket *docket = &search->visit->docket;
    struct troubles troubles = {0};

    if (docket->live.ended_count &&
        !db_task_troubles(docket->schedule->db, docket->unit.id, search->visit->host.id,
                          walk->own.key.device_id, &troubles, err))
        return false;
    *left_ms =
        GREATER(match_rest_left_ms(troubles.given_up_count + troubles.lost_count / LOSSES_A_TROUBLE,
                                   docket->schedule->wall_ms - troubles.latest_ms),
                duplicate_left_ms(docket, walk->pace_ms));
    return true;
}

/* Cards of one model may share one fault. So a unit's last task is left to another model, while one
 * is there and keeps up. */
static int64_t other_model_left_ms(const struct search *search)
{
    struct docket *docket = &search->visit->docket;
    const struct schedule *schedule = docket->schedule;
    const struct live_tasks *live = &docket->live;
    const uint64_t model = db_model_key(search->wish->device.model);

    if (docket->unit.wanted > 1 || !live->count || search->wish->device.kind != DEVICE_CUDA ||
        docket->lane->row.begun_wanted >
            BACKLOG_FOR_OTHER_MODELS + docket->batch->row.leased_count / 4)
        return 0;
    for (int i = 0; i < live->count; i++)
        if (live->tasks[i].model != model || quorum_is_overdue(&live->tasks[i].row))
            return 0;
    const int64_t left_ms = lane_serves_fresh(docket->batch, docket->lane)
                                ? schedule->policy.straggler_ms
                                : live->tasks[live->count - 1].row.leased_clock +
                                      docket->lane->row.turnaround_ms +
                                      schedule->policy.straggler_ms - schedule->now_clock;
    return left_ms > 0 && witness_fleet_has_other_model(docket, model) ? left_ms : 0;
}

/* Nothing up to `position` is for this device; nor for its account's others, unless `is_own`. */
static void walk_to(struct walk *walk, int64_t position, bool is_own)
{
    if (!is_own && walk->shared.passed_position == walk->position)
        walk->shared.passed_position = position;
    walk->position = position;
}

static bool consider_begun(struct search *search, struct walk *walk, struct error *err)
{
    struct visit *visit = search->visit;
    struct docket *docket = &visit->docket;
    int64_t left_ms = 0;

    if (!docket_read_tasks(docket, err))
        return false;
    const bool suits_account =
        quorum_admits(visit->schedule->policy.independence, &docket->live, &visit->host.origin);
    const bool suits_host = suits_account && visit_is_admitted(visit, &visit->host.origin);
    if (suits_host && !rest_left_ms(search, walk, &left_ms, err))
        return false;
    if (suits_host && !left_ms) {
        left_ms = other_model_left_ms(search);
        search->left_to_other_models += left_ms > 0;
    }
    const int64_t revisit_clock = visit->schedule->now_clock + left_ms;
    if (left_ms && (!walk->own.revisit_clock || revisit_clock < walk->own.revisit_clock))
        walk->own.revisit_clock = revisit_clock;
    walk_to(walk, docket->unit.position, suits_account && (!suits_host || left_ms));
    if (suits_host && !left_ms)
        return lease_unit(search, walk, err);
    search->passed_over++;
    walk->has_passed_any = true;
    return true;
}

static bool walk_begun(struct search *search, struct walk *walk, struct error *err)
{
    struct docket *docket = &search->visit->docket;
    const struct lane *lane = docket->lane;

    while (search_wants_more(search) && lane->row.begun_wanted > 0 &&
           walk->position < lane->last_queued) {
        /* Looking further would cost more than it finds, and a fresh unit will do. */
        if (search->left_to_other_models > LEAST_LEFT_TO_OTHER_MODELS + 2 * walk->leased_count &&
            lane_serves_fresh(docket->batch, lane))
            return true;
        if (search->passed_over >= MOST_PASSED_OVER)
            return search->visit->reply->more = true;
        if (!db_unit_queued_after(docket->schedule->db, lane->row.id, walk->position, &docket->unit,
                                  err))
            return false;
        if (!docket->unit.id || docket->unit.position > POSITION_FRESH)
            break;
        if (!consider_begun(search, walk, err))
            return false;
    }
    if (search_wants_more(search))
        walk_to(walk, docket->schedule->last_stamp, false);
    return true;
}

static bool walk_fresh(struct search *search, struct walk *walk, struct error *err)
{
    struct docket *docket = &search->visit->docket;
    struct schedule *schedule = docket->schedule;
    const bool has_seen_all_begun = walk->position == schedule->last_stamp;

    while (search_wants_more(search) && lane_serves_fresh(docket->batch, docket->lane)) {
        if (!db_unit_queued_after(schedule->db, docket->lane->row.id, POSITION_FRESH, &docket->unit,
                                  err))
            return false;
        if (!docket->unit.id) /* they are still being appended */
            break;
        if (!lease_unit(search, walk, err))
            return false;
    }
    /* Those that it has just begun are not for its account. */
    if (has_seen_all_begun)
        walk_to(walk, schedule->last_stamp, false);
    return true;
}

bool search_lane(struct search *search, struct error *err)
{
    struct visit *visit = search->visit;
    struct schedule *schedule = visit->schedule;
    const int64_t lane_id = visit->docket.lane->row.id;
    struct memo_key key = memo_key(schedule->policy.independence, &visit->host.origin, lane_id);
    struct walk walk = {.shared = memos_get(schedule->memos, key, schedule->now_clock)};

    key.device_id = visit->devices[search->place].id;
    walk.own = memos_get(schedule->memos, key, schedule->now_clock);
    walk.position = GREATER(walk.shared.passed_position, walk.own.passed_position);
    walk.pace_ms = memos_pace_ms(schedule->memos, key.device_id, lane_id);
    const bool has_memo = walk.position > 0;
    if (!walk_begun(search, &walk, err) || !walk_fresh(search, &walk, err))
        return false;
    /* In a large fleet most devices pass nothing over, and must not push out those that do. */
    if (has_memo || walk.has_passed_any)
        memos_put(schedule->memos, &walk.shared);
    walk.own.passed_position = walk.position;
    if (walk.position > walk.shared.passed_position)
        memos_put(schedule->memos, &walk.own);
    if (walk.own.revisit_clock)
        visit->reply->renew_ms =
            LESSER(visit->reply->renew_ms, walk.own.revisit_clock - schedule->now_clock);
    return true;
}
