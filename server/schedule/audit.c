#include "server/schedule/audit.h"

/* In per cent. */
#define ODDS_OF_QUORUM 2
#define ODDS_OF_LONE_REPORT 5
/* Or new accounts could become established by confirming each other's nonsense. */
#define ODDS_OF_NEWCOMERS 25

static bool is_drawn(const struct hearing *hearing, int odds)
{
    const struct live_tasks *live = &hearing->docket->live;
    enum standing highest = STANDING_NEW;
    int suspicion = 0;

    for (int i = 0; i < live->count; i++) {
        if (!(hearing->reported >> i & 1))
            continue;
        highest = GREATER(highest, live->tasks[i].row.standing);
        suspicion = GREATER(suspicion, live->tasks[i].row.suspicion);
    }
    return (int)dice_below(&hearing->docket->schedule->dice, 10000) <
           (highest == STANDING_NEW ? ODDS_OF_NEWCOMERS : odds) * (100 + suspicion);
}

bool audit_is_drawn(const struct hearing *hearing)
{
    return is_drawn(hearing, ODDS_OF_QUORUM);
}

bool audit_is_drawn_alone(const struct hearing *hearing)
{
    return is_drawn(hearing, ODDS_OF_LONE_REPORT);
}

bool audit_finds_lone_report(struct hearing *hearing, bool *is_lone, struct error *err)
{
    const struct docket *docket = hearing->docket;
    const struct live_tasks *live = &docket->live;

    *is_lone = docket->batch->row.is_adaptive && docket->batch->row.quorum > 1 &&
               !(docket->unit.marks & MARK_AUDITED) && __builtin_popcount(hearing->reported) == 1 &&
               live->count - quorum_overdue_count(live) == 1;
    if (!*is_lone)
        return true;
    if (!hearing_find_standings(hearing, err))
        return false;
    *is_lone = live->tasks[__builtin_ctz(hearing->reported)].row.standing >= STANDING_PROVEN;
    return true;
}
