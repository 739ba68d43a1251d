#include "server/schedule/records.h"

#include <stdlib.h>

#include "server/schedule/match.h"

static struct tally *tally_of(struct schedule *schedule, int64_t device_id)
{
    for (int i = schedule->tally_count - 1; i >= 0; i--)
        if (schedule->tallies[i].device_id == device_id)
            return &schedule->tallies[i];
    schedule->tallies =
        memory_grow(schedule->tallies, schedule->tally_count, sizeof *schedule->tallies);
    schedule->tallies[schedule->tally_count] = (struct tally){.device_id = device_id};
    return &schedule->tallies[schedule->tally_count++];
}

void records_note_agreement(struct schedule *schedule, int64_t device_id)
{
    tally_of(schedule, device_id)->agreed_count++;
}

void records_note_lapse(struct schedule *schedule, int64_t device_id)
{
    tally_of(schedule, device_id)->has_lapsed = true;
}

static bool save_tally(struct db *db, const struct tally *tally, struct error *err)
{
    struct device_record record;

    if (!db_device_record(db, tally->device_id, &record, err))
        return false;
    record.agreed_count += tally->agreed_count;
    record.allowance = match_allowance(record.allowance, tally->agreed_count, tally->has_lapsed);
    return db_device_save_record(db, tally->device_id, &record, err);
}

bool records_save(struct schedule *schedule, struct error *err)
{
    bool ok = true;

    for (int i = 0; ok && i < schedule->tally_count; i++)
        ok = save_tally(schedule->db, &schedule->tallies[i], err);
    records_discard(schedule);
    return ok;
}

void records_discard(struct schedule *schedule)
{
    free(schedule->tallies);
    schedule->tallies = NULL;
    schedule->tally_count = 0;
}
