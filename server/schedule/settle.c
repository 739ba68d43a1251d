/* Decides a unit, and puts the verdict into effect. */
#include "server/schedule/audit.h"
#include "server/schedule/discord.h"
#include "server/schedule/outcome.h"
#include "server/schedule/witness.h"

enum occasion {
    USUAL,
    LOST_TASK, /* so those who passed the unit over should look again */
    REVISITED,
    VOUCHED, /* it is parked, and its device has reported again */
};

static bool settle(struct docket *docket, enum occasion occasion, struct error *err);

static bool mark_audited(struct hearing *hearing, struct error *err)
{
    hearing->ballot.is_audited = true;
    return docket_mark(hearing->docket, hearing->docket->unit.marks | MARK_AUDITED, err);
}

/* A device's latest lone report stays open until its next, and its last is always audited. So one
 * that goes bad and stays bad is found, however few it has spoilt. */
static bool park(struct docket *docket, int64_t device_id, struct error *err)
{
    const int64_t position = POSITION_PARKED + device_id;
    struct docket earlier = {docket->schedule, docket->batch, .lane = docket->lane};

    if (docket->unit.position == position)
        return true;
    const bool ok =
        db_unit_queued_after(docket->schedule->db, docket->lane->row.id, position - 1,
                             &earlier.unit, err) &&
        (!earlier.unit.id || earlier.unit.position != position || settle(&earlier, VOUCHED, err)) &&
        docket_shelve(docket, position, err);
    docket_free(&earlier);
    return ok;
}

static bool hear_lone_report(struct hearing *hearing, enum occasion occasion, bool *is_parked,
                             struct error *err)
{
    struct docket *docket = hearing->docket;
    bool is_lone;

    if (!audit_finds_lone_report(hearing, &is_lone, err))
        return false;
    if (!is_lone)
        return true;
    if (occasion == VOUCHED) {
        hearing->ballot.quorum = 1;
        return true;
    }
    if (audit_is_drawn_alone(hearing))
        return mark_audited(hearing, err);
    *is_parked = true;
    return park(docket, docket->live.tasks[__builtin_ctz(hearing->reported)].row.device_id, err);
}

static bool reach_verdict(struct hearing *hearing, enum occasion occasion, struct verdict *verdict,
                          struct error *err)
{
    struct ballot *ballot = &hearing->ballot;

    ballot->has_witness = true;
    *verdict = quorum_decide(ballot);
    if (verdict->fate == FATE_VALID && ballot->quorum > 1 && !ballot->is_audited &&
        !verdict->dissent && audit_is_drawn(hearing)) {
        if (!mark_audited(hearing, err))
            return false;
        *verdict = quorum_decide(ballot);
    }
    if (!verdict->wants_witness)
        return true;
    if (!witness_summon(hearing->docket, verdict->dissent, occasion == REVISITED,
                        &ballot->has_witness, err))
        return false;
    *verdict = quorum_decide(ballot);
    return true;
}

/* While its only task is out, a unit may want no other yet: see docket_lease. */
static bool keeps_waiting(const struct docket *docket)
{
    const struct task_row *only = &docket->live.tasks[0].row;

    return docket->live.count == 1 && only->state == TASK_LEASED && !only->is_late &&
           docket_trusts_alone(docket, only);
}

static bool keep_open(struct docket *docket, struct verdict verdict, enum occasion occasion,
                      struct error *err)
{
    const int wanted = keeps_waiting(docket) ? 0 : verdict.wanted;
    const bool keeps_place = wanted == docket->unit.wanted && occasion != LOST_TASK &&
                             docket->unit.position > POSITION_OUT;

    if (!keeps_place && !docket_queue(docket, wanted, err))
        return false;
    if (verdict.is_stuck)
        return witness_await(docket, err);
    return verdict.wants_witness || docket_end_summons(docket, err);
}

/* Of a straggler and its stand-in from the same account, only the first to finish counts. */
static bool cancel_outrun(struct docket *docket, struct error *err)
{
    for (int i = 0; i < docket->live.count; i++) {
        const struct task_row *task = &docket->live.tasks[i].row;

        if (task->state == TASK_LEASED &&
            quorum_is_outrun(docket->schedule->policy.independence, &docket->live, task))
            return docket_cancel_task(docket, task, err) && docket_read_tasks(docket, err) &&
                   cancel_outrun(docket, err);
    }
    return true;
}

static bool decide(struct hearing *hearing, enum occasion occasion, struct error *err)
{
    struct docket *docket = hearing->docket;
    struct verdict verdict;
    bool is_parked = false;

    if (!docket_read_tasks(docket, err) || !cancel_outrun(docket, err) ||
        !hearing_open(hearing, err) || !hear_lone_report(hearing, occasion, &is_parked, err))
        return false;
    if (is_parked)
        return true;
    if (hearing->difference.size &&
        !schedule_note_problem(docket->schedule, docket->unit.id, "has reports that disagree",
                               hearing->difference.bytes, err))
        return false;
    return reach_verdict(hearing, occasion, &verdict, err) &&
           discord_review(hearing, verdict, err) &&
           (verdict.fate == FATE_OPEN ? keep_open(docket, verdict, occasion, err)
                                      : outcome_record(hearing, verdict, err));
}

static bool settle(struct docket *docket, enum occasion occasion, struct error *err)
{
    struct hearing hearing = {.docket = docket};
    const bool ok = !docket_is_undecided(docket) || decide(&hearing, occasion, err);

    hearing_free(&hearing);
    return ok;
}

bool docket_settle(struct docket *docket, struct error *err)
{
    return settle(docket, USUAL, err);
}

bool docket_revisit(struct docket *docket, struct error *err)
{
    return settle(docket, REVISITED, err);
}

bool docket_end_task(struct docket *docket, const struct task_row *task, enum task_state state,
                     const char *message, struct error *err)
{
    return docket_move_task(docket, task, state, message, err) && settle(docket, LOST_TASK, err);
}

bool schedule_settle(struct schedule *schedule, int64_t unit_id, struct error *err)
{
    struct docket docket = {.schedule = schedule};
    const bool ok = docket_open(&docket, unit_id, err) && docket_settle(&docket, err);

    docket_free(&docket);
    return ok;
}
