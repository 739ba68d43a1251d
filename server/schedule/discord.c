#include "server/schedule/discord.h"

#include <math.h>
#include <string.h>

#include "server/schedule/witness.h"

#define UNITS_TO_HOLD 8
#define ONE_UNIT_IN 5
/* With this many valid beside those, the app can evidently give one answer. */
#define REPRODUCIBLE_UNITS 16

static uint64_t model_bit(uint64_t model)
{
    return UINT64_C(1) << (model >> 32) % 64;
}

/* Then an app might well give one answer on that hardware, and another on the loser's. */
static bool is_of_other_hardware(const struct live_tasks *live, task_set accord, int loser)
{
    const struct live_task *lost = &live->tasks[loser],
                           *first = &live->tasks[__builtin_ctz(accord)];
    bool is_one_other_model = first->model != lost->model, is_other_kind = true;

    for (int i = 0; i < live->count; i++) {
        is_one_other_model &= !(accord >> i & 1) || live->tasks[i].model == first->model;
        is_other_kind &= !(accord >> i & 1) || live->tasks[i].is_on_gpu != lost->is_on_gpu;
    }
    return is_one_other_model || is_other_kind;
}

/* Its model has yet to agree with another in this batch. That excuses it until the batch is held.
 */
static bool may_be_its_hardware(const struct hearing *hearing, struct verdict verdict, int loser)
{
    const struct batch_row *batch = &hearing->docket->batch->row;
    const struct live_tasks *live = &hearing->docket->live;
    const int earlier = batch->discord - ((hearing->docket->unit.marks & MARK_DISCORD) != 0);

    return live->tasks[loser].row.standing >= STANDING_ESTABLISHED &&
           !(batch->sound_models & model_bit(live->tasks[loser].model)) &&
           batch->discord != DISCORD_IGNORED &&
           (earlier < UNITS_TO_HOLD || batch->state == BATCH_HELD) &&
           is_of_other_hardware(live, verdict.accord, loser);
}

bool discord_excuses(const struct hearing *hearing, struct verdict verdict, int loser)
{
    return hearing->near[loser] & verdict.accord || verdict.is_scattered ||
           may_be_its_hardware(hearing, verdict, loser);
}

enum cause {
    CAUSE_NONE,
    CAUSE_UNKNOWN,
    CAUSE_HARDWARE,
};

static bool has_established(const struct live_tasks *live, task_set set)
{
    for (int i = 0; i < live->count; i++)
        if (set >> i & 1 && live->tasks[i].row.standing >= STANDING_ESTABLISHED)
            return true;
    return false;
}

static enum cause find_cause(struct hearing *hearing, struct verdict verdict)
{
    const struct live_tasks *live = &hearing->docket->live;
    const task_set others = hearing->reported & ~verdict.accord;

    if (verdict.is_scattered || verdict.fate == FATE_DISAGREED)
        return CAUSE_UNKNOWN;
    /* Where established accounts can be asked, the word of new ones holds nothing. */
    if (!hearing->has_gross_difference)
        return has_established(live, others) ||
                       (!verdict.wants_witness && !has_established(live, verdict.accord))
                   ? CAUSE_UNKNOWN
                   : CAUSE_NONE;
    /* Where nobody is left to ask, going on would only waste the hosts' time. */
    if (verdict.fate == FATE_OPEN)
        return verdict.is_stuck && !witness_fleet_has_another(hearing->docket) ? CAUSE_UNKNOWN
                                                                               : CAUSE_NONE;
    for (int i = 0; verdict.fate == FATE_VALID && i < live->count; i++)
        if (verdict.dissent >> i & 1 && may_be_its_hardware(hearing, verdict, i))
            return CAUSE_HARDWARE;
    return CAUSE_NONE;
}

/* Narrows down the accounts that have had a report in each of the units counted. */
static bool is_one_accounts_doing(const struct hearing *hearing)
{
    const struct live_tasks *live = &hearing->docket->live;
    struct batch *batch = hearing->docket->batch;
    int64_t kept[COUNT_OF(batch->discordant)] = {0};
    size_t count = 0;

    for (int i = 0; i < live->count && count < COUNT_OF(kept); i++) {
        const int64_t account_id = live->tasks[i].row.origin.account_id;
        bool was_in_all = !batch->has_discordant;

        for (size_t k = 0; k < COUNT_OF(kept); k++)
            was_in_all |= batch->discordant[k] == account_id;
        if (hearing->reported >> i & 1 && was_in_all)
            kept[count++] = account_id;
    }
    memcpy(batch->discordant, kept, sizeof kept);
    batch->has_discordant = true;
    return count > 0;
}

static void count_discord(const struct hearing *hearing, enum cause cause)
{
    struct batch_row *batch = &hearing->docket->batch->row;
    const bool is_one_account = is_one_accounts_doing(hearing);

    batch->needed.relative = fmax(batch->needed.relative, hearing->needed.relative);
    batch->needed.absolute = fmax(batch->needed.absolute, hearing->needed.absolute);
    if (batch->discord == DISCORD_IGNORED || ++batch->discord < UNITS_TO_HOLD ||
        batch->state != BATCH_RUNNING ||
        (is_one_account && batch->valid_count - batch->discord >= REPRODUCIBLE_UNITS))
        return;
    if (cause == CAUSE_HARDWARE || (int64_t)batch->discord * ONE_UNIT_IN > batch->valid_count) {
        batch->state = BATCH_HELD;
        batch->hold = HOLD_DISCORD;
    }
}

static void note_sound_models(struct docket *docket, task_set accord)
{
    const struct live_tasks *live = &docket->live;
    uint64_t models = 0;

    for (int i = 0; i < live->count; i++)
        models |= accord >> i & 1 ? model_bit(live->tasks[i].model) : 0;
    if (__builtin_popcountll(models) > 1 && models & ~docket->batch->row.sound_models) {
        docket->batch->row.sound_models |= models;
        board_alter(&docket->schedule->board, docket->batch);
    }
}

bool discord_review(struct hearing *hearing, struct verdict verdict, struct error *err)
{
    struct docket *docket = hearing->docket;

    if (verdict.fate == FATE_VALID)
        note_sound_models(docket, verdict.accord);
    if (!hearing->difference.size || docket->unit.marks & MARK_DISCORD)
        return true;
    const enum cause cause = find_cause(hearing, verdict);
    if (cause == CAUSE_NONE)
        return true;
    count_discord(hearing, cause);
    board_alter(&docket->schedule->board, docket->batch);
    return docket_mark(docket, docket->unit.marks | MARK_DISCORD, err);
}
