/* Devices' records. What a change shows of each device is added up, and written once: so many
 * lapses or faults in one change count as one, since they have one cause. */
#pragma once

#include "server/schedule/schedule.h"

/* To be added to at once: the next call may move it. */
struct conduct *records_conduct(struct schedule *schedule, int64_t device_id);
/* Also recalls the work of each device that has been caught. */
bool records_save(struct schedule *schedule, struct error *err);
void records_discard(struct schedule *schedule);
