#include "server/schedule/shelved.h"

/* Those from `first` on, and before `end`. */
static bool release(struct docket *docket, int64_t first, int64_t end, bool *has_none, int *budget,
                    struct error *err)
{
    for (; !*has_none && *budget > 0; --*budget) {
        if (!db_unit_queued_after(docket->schedule->db, docket->lane->row.id, first - 1,
                                  &docket->unit, err))
            return false;
        if (!docket->unit.id || docket->unit.position >= end)
            return *has_none = true;
        if ((first == POSITION_PARKED &&
             !docket_mark(docket, docket->unit.marks | MARK_AUDITED, err)) ||
            !docket_settle(docket, err))
            return false;
    }
    return true;
}

bool shelved_release(struct schedule *schedule, struct batch *batch, struct lane *lane, int *budget,
                     struct error *err)
{
    struct docket docket = {schedule, batch, .lane = lane};
    const bool ok =
        release(&docket, POSITION_SEALED, POSITION_PARKED, &lane->has_no_sealed, budget, err) &&
        (batch->row.leased_count ||
         release(&docket, POSITION_PARKED, POSITION_OUT, &lane->has_no_parked, budget, err));

    docket_free(&docket);
    return ok;
}
