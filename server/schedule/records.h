/* Devices' records. What a change shows of each device is added up, and written once. */
#pragma once

#include "server/schedule/schedule.h"

void records_note_agreement(struct schedule *schedule, int64_t device_id);
/* Many lapses in one change count as one, since they have one cause. */
void records_note_lapse(struct schedule *schedule, int64_t device_id);
bool records_save(struct schedule *schedule, struct error *err);
void records_discard(struct schedule *schedule);
