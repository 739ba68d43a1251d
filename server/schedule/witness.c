#include "server/schedule/witness.h"

#include "db/summons.h"
#include "server/schedule/match.h"

struct model_wish {
    const struct docket *docket;
    uint64_t model;
};

static bool has_task(const struct live_tasks *live, int64_t host_id)
{
    for (int i = 0; i < live->count; i++)
        if (live->tasks[i].row.host_id == host_id)
            return true;
    return false;
}

static bool could_run(const void *context, const struct candidate *candidate)
{
    const struct docket *docket = context;
    const struct batch *batch = docket->batch;

    return quorum_admits(docket->schedule->policy.independence, &docket->live,
                         &candidate->host.origin) &&
           !has_task(&docket->live, candidate->host.id) &&
           batch_admits(batch, candidate->host.origin.account_id) &&
           !(candidate->refused & roster_bundle_bit(&batch->manifest->id)) &&
           match_device(batch->manifest, docket->lane->row.memory_bytes,
                        candidate->host.bundle_formats, &candidate->device) == MATCH_YES;
}

static bool could_run_afresh(const void *context, const struct candidate *candidate)
{
    const struct live_tasks *live = &((const struct docket *)context)->live;

    for (int i = 0; i < LESSER(live->ended_count, UNIT_KEPT_LEAVERS); i++)
        if (live->leavers[i] == candidate->host.id)
            return false;
    return could_run(context, candidate);
}

static bool could_run_on_other_model(const void *context, const struct candidate *candidate)
{
    const struct model_wish *wish = context;

    return candidate->model != wish->model && candidate->device.kind == DEVICE_CUDA &&
           could_run_afresh(wish->docket, candidate);
}

/* Cards of one model may share one fault. */
static bool adds_a_model(const struct docket *docket, const struct candidate *candidate)
{
    for (int i = 0; i < docket->live.count; i++)
        if (docket->live.tasks[i].model != candidate->model)
            return true;
    return false;
}

static struct candidate *draw(struct docket *docket, enum roll_name name, candidate_test *passes,
                              const void *context)
{
    struct schedule *schedule = docket->schedule;

    return roster_draw(schedule->roster, name, &schedule->dice, schedule->now_clock, passes,
                       context);
}

bool witness_fleet_has_another(struct docket *docket)
{
    return draw(docket, ROLL_MODELS, could_run, docket);
}

bool witness_fleet_has_other_model(struct docket *docket, uint64_t model)
{
    return draw(docket, ROLL_MODELS, could_run_on_other_model, &(struct model_wish){docket, model});
}

/* Only one more draw goes to finding another model. If any could be had, a liar's friend would
 * claim to be the only one of its kind. */
static struct candidate *choose(struct docket *docket, bool is_disputed, candidate_test *passes)
{
    struct candidate *chosen = is_disputed ? draw(docket, ROLL_REFEREES, passes, docket) : NULL;

    if (chosen)
        return chosen;
    chosen = draw(docket, ROLL_WITNESSES, passes, docket);
    return !chosen || adds_a_model(docket, chosen) ? chosen
                                                   : draw(docket, ROLL_WITNESSES, passes, docket);
}

static bool put_summons(struct docket *docket, int64_t device_id, int64_t until_clock,
                        struct error *err)
{
    return db_summons_put(docket->schedule->db,
                          &(struct summons_row){docket->unit.id, device_id, until_clock}, err) &&
           docket_mark(docket, docket->unit.marks | MARK_SUMMONS, err);
}

bool witness_await(struct docket *docket, struct error *err)
{
    const struct schedule *schedule = docket->schedule;
    const struct live_tasks *live = &docket->live;
    const int64_t age_ms =
        live->count ? schedule->now_clock - live->tasks[live->count - 1].row.leased_clock : 0;

    /* Less and less often, so that many such units cost little. */
    return put_summons(
        docket, 0, schedule->now_clock + GREATER(schedule->policy.straggler_ms, age_ms / 4), err);
}

bool witness_summon(struct docket *docket, bool is_disputed, bool has_waited, bool *is_summoned,
                    struct error *err)
{
    struct schedule *schedule = docket->schedule;
    const struct lane_row *lane = &docket->lane->row;
    struct summons_row summons = {0};

    if (docket->unit.marks & MARK_SUMMONS &&
        !db_summons_of_unit(schedule->db, docket->unit.id, &summons, err))
        return false;
    if ((*is_summoned = summons.device_id))
        return true;
    struct candidate *witness = choose(docket, is_disputed, could_run_afresh);
    /* Now and then, one that has handed the unit back is asked again. */
    if (!witness && has_waited)
        witness = choose(docket, is_disputed, could_run);
    if (!(*is_summoned = witness))
        return true;
    if (docket->batch->row.state != BATCH_RUNNING)
        return witness_await(docket, err);
    witness->due_clock = GREATER(witness->due_clock, schedule->now_clock) + lane->run_ms;
    news_wake_host(&schedule->news, witness->host.id);
    return put_summons(docket, witness->device_id,
                       witness->due_clock + lane->turnaround_ms + schedule->policy.straggler_ms,
                       err);
}

static bool give_up_on(struct schedule *schedule, int64_t device_id, struct error *err)
{
    struct record record;

    if (!db_record_get(schedule->db, device_id, &record, err))
        return false;
    roster_dismiss(schedule->roster, device_id, record.account.id);
    return true;
}

bool witness_review(struct schedule *schedule, int *budget, struct error *err)
{
    struct docket docket = {.schedule = schedule};
    struct summons_row summons;
    bool ok = true;

    for (; ok && *budget > 0; --*budget) {
        ok = db_summons_ended(schedule->db, schedule->now_clock, &summons, err);
        if (!summons.unit_id)
            break;
        ok = ok && (!summons.device_id || give_up_on(schedule, summons.device_id, err)) &&
             docket_open(&docket, summons.unit_id, err) && docket_end_summons(&docket, err) &&
             (summons.device_id ? docket_settle : docket_revisit)(&docket, err);
    }
    docket_free(&docket);
    return ok;
}
