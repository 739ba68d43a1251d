#include "server/schedule/records.h"

#include <stdlib.h>

#include "server/schedule/recall.h"

struct conduct *records_conduct(struct schedule *schedule, int64_t device_id)
{
    for (int i = schedule->tally_count - 1; i >= 0; i--)
        if (schedule->tallies[i].device_id == device_id)
            return &schedule->tallies[i].conduct;
    schedule->tallies =
        memory_grow(schedule->tallies, schedule->tally_count, sizeof *schedule->tallies);
    schedule->tallies[schedule->tally_count] = (struct tally){.device_id = device_id};
    return &schedule->tallies[schedule->tally_count++].conduct;
}

/* A new host costs nothing. So that a liar cannot leave each lie on one of its own, the account
 * answers for all that its devices did before they were proven. */
static bool recall_siblings(struct schedule *schedule, int64_t device_id, struct record *record,
                            struct error *err)
{
    const struct suspects siblings = {.account_id = record->account.id, .only_unproven = true};
    const int64_t since = record->account.first_stamp;
    bool has_sibling;

    record->account.first_stamp = schedule->last_stamp;
    return db_record_has_sibling(schedule->db, device_id, record->account.id, &has_sibling, err) &&
           (!has_sibling || recall_start(schedule, &siblings, since, 0, err));
}

static bool save_tally(struct schedule *schedule, const struct tally *tally, struct error *err)
{
    struct record record;

    if (!db_record_get(schedule->db, tally->device_id, &record, err))
        return false;
    const int64_t credit_before = record.account.credit;
    standing_learn(&record, &tally->conduct, schedule->now_clock);
    schedule->ledger.credit += record.account.credit - credit_before;
    if (standing_is_caught_anew(&record, &tally->conduct)) {
        if (!recall_start(schedule, &(struct suspects){.device_id = tally->device_id},
                          record.first_stamp, 0, err) ||
            (record.caught_count == 1 &&
             !recall_siblings(schedule, tally->device_id, &record, err)))
            return false;
        record.first_stamp = schedule->last_stamp;
        schedule->news.caught_count++;
        roster_dismiss(schedule->roster, tally->device_id, record.account.id);
    }
    return db_record_save(schedule->db, tally->device_id, &record, err);
}

bool records_save(struct schedule *schedule, struct error *err)
{
    bool ok = true;

    for (int i = 0; ok && i < schedule->tally_count; i++)
        ok = save_tally(schedule, &schedule->tallies[i], err);
    records_discard(schedule);
    return ok;
}

void records_discard(struct schedule *schedule)
{
    free(schedule->tallies);
    schedule->tallies = NULL;
    schedule->tally_count = 0;
}
