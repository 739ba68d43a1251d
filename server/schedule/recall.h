/* Withdrawing the work of devices that have been caught or barred. Each result that rests on one is
 * withdrawn in the feed, and its unit is opened again with the other reports that it had. */
#pragma once

#include "db/bars.h"
#include "server/schedule/schedule.h"

/* For their tasks so far that came after `stamp`. `bar_id` is 0 after a catch. */
bool recall_start(struct schedule *schedule, const struct suspects *suspects, int64_t stamp,
                  int64_t bar_id, struct error *err);
/* Takes one bounded step of one recall, if there is any. */
bool recall_work(struct schedule *schedule, bool *has_more, struct error *err);
