#include "server/schedule/ledger.h"

#include <stdlib.h>

#include "db/totals.h"

void ledger_count_task(struct schedule *schedule, const struct task_row *task, int count)
{
    const struct contribution added = {task->origin.account_id, UNIT_BATCH(task->unit_id), count};
    struct ledger *ledger = &schedule->ledger;

    for (int i = 0; i < ledger->contribution_count; i++) {
        struct contribution *known = &ledger->contributions[i];

        if (known->account_id == added.account_id && known->batch_id == added.batch_id) {
            known->agreed_count += count;
            return;
        }
    }
    ledger->contributions =
        memory_grow(ledger->contributions, ledger->contribution_count, sizeof added);
    ledger->contributions[ledger->contribution_count++] = added;
}

bool ledger_save(struct schedule *schedule, struct error *err)
{
    const struct ledger *ledger = &schedule->ledger;
    bool ok = (!ledger->valid_count && !ledger->credit) ||
              db_totals_add(schedule->db, ledger->valid_count, ledger->credit, err);

    for (int i = 0; ok && i < ledger->contribution_count; i++)
        ok = db_contribution_add(schedule->db, &ledger->contributions[i], err);
    ledger_discard(schedule);
    return ok;
}

void ledger_discard(struct schedule *schedule)
{
    free(schedule->ledger.contributions);
    schedule->ledger = (struct ledger){0};
}
