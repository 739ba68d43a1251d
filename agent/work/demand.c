#include "agent/work/demand.h"

#include <math.h>

#define MOST_HELD 512

void demand_add_waiting(struct demand *demand, int64_t estimate_ms)
{
    /* One task of unknown length may be all that is needed for hours. */
    demand->held_ms += estimate_ms ? LESSER(estimate_ms, demand->ahead_ms) : demand->ahead_ms;
    demand->held_count++;
}

void demand_add_running(struct demand *demand, int64_t estimate_ms, int64_t elapsed_ms,
                        double fraction)
{
    /* With nothing to go on, it may end at any moment, so the next should be on its way. */
    const double left_ms = fraction > 0 ? (double)elapsed_ms * (1 - fraction) / fraction
                                        : (double)(estimate_ms - elapsed_ms);

    demand->held_ms += (int64_t)fmin(fmax(left_ms, 0), (double)demand->ahead_ms);
    demand->held_count++;
}

int64_t demand_want_ms(const struct demand *demand)
{
    return demand->held_count < MOST_HELD
               ? GREATER(demand->lanes * demand->ahead_ms - demand->held_ms, 0)
               : 0;
}

int demand_want_tasks(const struct demand *demand)
{
    return GREATER(MOST_HELD - demand->held_count, 0);
}

bool demand_is_urgent(const struct demand *demand)
{
    return 2 * demand_want_ms(demand) >= demand->ahead_ms && demand->held_count <= MOST_HELD / 2;
}
