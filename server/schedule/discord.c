#include "server/schedule/discord.h"

#include <math.h>

#include "server/schedule/witness.h"

/* So a batch is held by 8 in a row, or in the end by more than one unit in five. */
#define DISCORD_A_UNIT 4
#define DISCORD_TO_HOLD 32
#define REPRODUCIBLE_UNITS 16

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

bool discord_excuses(const struct hearing *hearing, struct verdict verdict, int loser)
{
    const struct batch_row *batch = &hearing->docket->batch->row;
    const struct live_tasks *live = &hearing->docket->live;
    const bool is_reproducible = batch->valid_count >= REPRODUCIBLE_UNITS && !batch->discord;

    return hearing->near[loser] & verdict.accord || verdict.is_scattered ||
           (!is_reproducible && live->tasks[loser].row.standing >= STANDING_ESTABLISHED &&
            is_of_other_hardware(live, verdict.accord, loser));
}

static bool is_honest(struct hearing *hearing, struct verdict verdict)
{
    if (!hearing->has_gross_difference || verdict.is_scattered || verdict.fate == FATE_DISAGREED)
        return true;
    /* Where nobody is left to ask, going on would only waste the hosts' time. */
    if (verdict.fate == FATE_OPEN)
        return verdict.is_stuck && !witness_fleet_has_another(hearing->docket);
    for (int i = 0; verdict.fate == FATE_VALID && i < hearing->docket->live.count; i++)
        if (verdict.dissent >> i & 1 && discord_excuses(hearing, verdict, i))
            return true;
    return false;
}

static void raise_discord(struct batch_row *batch, struct tolerance needed)
{
    batch->needed.relative = fmax(batch->needed.relative, needed.relative);
    batch->needed.absolute = fmax(batch->needed.absolute, needed.absolute);
    if (batch->discord == DISCORD_IGNORED)
        return;
    batch->discord = LESSER(batch->discord + DISCORD_A_UNIT, DISCORD_TO_HOLD);
    if (batch->discord == DISCORD_TO_HOLD && batch->state == BATCH_RUNNING) {
        batch->state = BATCH_HELD;
        batch->hold = HOLD_DISCORD;
    }
}

bool discord_review(struct hearing *hearing, struct verdict verdict, struct error *err)
{
    struct docket *docket = hearing->docket;
    struct batch_row *batch = &docket->batch->row;

    if (docket->unit.marks & MARK_DISCORD)
        return true;
    if (hearing->difference.size && is_honest(hearing, verdict)) {
        raise_discord(batch, hearing->needed);
        board_alter(&docket->schedule->board, docket->batch);
        return docket_mark(docket, docket->unit.marks | MARK_DISCORD, err);
    }
    if (verdict.fate == FATE_VALID && batch->discord > 0) {
        batch->discord--;
        board_alter(&docket->schedule->board, docket->batch);
    }
    return true;
}
