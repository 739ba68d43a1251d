/* What a device's record earns it: trust, work, or probation. These do no I/O. */
#pragma once

#include "db/records.h"
#include "db/tasks.h"

/* Reports that another account confirmed: of an account, and in a row of a device. */
#define ESTABLISHED_REPORTS 20
#define PROVEN_REPORTS 40

/* What one change has shown of a device. A withdrawal makes the first three negative. */
struct conduct {
    int agreed_count, confirmed_count;
    int64_t credit;
    int dropped_count; /* returned, lost or expired */
    int errored_count;
    int64_t caught_task; /* its latest that was wrong beyond doubt, or 0 */
    bool has_lapsed;     /* its tasks expired */
    bool has_faulted;    /* it was outvoted, or failed a unit that others then ran */
    bool is_in_doubt;    /* it must be proven anew, through no fault of its own */
};

enum standing standing_of(const struct record *record);
/* By how many per cent to raise the odds that its reports are audited. An account that looks at
 * three units for each that it runs is audited three times as often, so shopping gains nothing. */
int standing_suspicion(const struct record *record);
/* Whether its word must always be checked: it, or another device of its account, has been caught.
 */
bool standing_is_doubted(const struct record *record);
/* How many tasks it may hold. */
int standing_allowance(const struct record *record);
/* Not for a task that it had when it was last caught. */
bool standing_is_caught_anew(const struct record *record, const struct conduct *conduct);
void standing_learn(struct record *record, const struct conduct *conduct, int64_t now_clock);
/* Ends any probation, and forgets that it was caught. It must still be proven anew. */
void standing_pardon(struct record *record);
