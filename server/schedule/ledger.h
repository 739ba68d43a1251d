/* The project's totals, and each account's part in each batch. What a change adds to them is summed
 * in memory, and written once. */
#pragma once

#include "server/schedule/schedule.h"

/* `count` is 1 when the task agrees, and -1 when its result is withdrawn. */
void ledger_count_task(struct schedule *schedule, const struct task_row *task, int count);
/* Call after records_save, which adds the credit. */
bool ledger_save(struct schedule *schedule, struct error *err);
void ledger_discard(struct schedule *schedule);
