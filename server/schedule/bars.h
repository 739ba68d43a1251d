/* What the operator says of the fleet: bars, referees and pardons. */
#pragma once

#include "server/schedule/schedule.h"

#define BARS_MOST 1000

/* The first of them that covers a device, or NULL. This does no I/O. */
const struct bar_row *bars_match(const struct bar_row *bars, int count, const struct host_row *host,
                                 const struct device *device);
/* Does nothing if the schedule has them. */
bool bars_load(struct schedule *schedule, struct error *err);
void bars_forget(struct schedule *schedule);

/* Also recalls all that those devices have done. Sets the row's id. If there is such a bar already,
 * the row becomes that. */
bool bars_add(struct schedule *schedule, struct bar_row *bar, struct error *err);
/* What has been withdrawn stays so, but no more is. */
bool bars_lift(struct schedule *schedule, int64_t bar_id, struct error *err);

bool bars_set_referee(struct schedule *schedule, int64_t host_id, bool is_referee,
                      struct error *err);
/* Ends the probation of the host's devices. */
bool bars_pardon(struct schedule *schedule, int64_t host_id, struct error *err);
