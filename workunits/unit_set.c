#include "workunits/unit_set.h"

#include "common/protocol.h"

bool unit_set_add_row(struct unit_set *set, const json_t *row, int64_t *unit, struct error *err)
{
    if (!json_get_integer(row, "unit", 1, BATCH_MAX_UNITS, unit, err))
        return error_prefix(err, "a row from the server");
    /* Pages that are never touched cost nothing. */
    if (!set->bits)
        set->bits = memory_new(BATCH_MAX_UNITS / 8 + 1, 1);
    set->bits[*unit / 8] |= 1U << *unit % 8;
    return true;
}

bool unit_set_has(const struct unit_set *set, int64_t unit)
{
    return set->bits && unit >= 1 && unit <= BATCH_MAX_UNITS && set->bits[unit / 8] >> unit % 8 & 1;
}
