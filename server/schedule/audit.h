/* Which reports are checked further. Each draw is made once the reports are in, so no host can
 * know beforehand. */
#pragma once

#include "server/schedule/hearing.h"

/* For a unit whose quorum agrees. */
bool audit_is_drawn(const struct hearing *hearing);
/* Whether the unit is of an adaptive batch, and rests on one report by a proven device. */
bool audit_finds_lone_report(struct hearing *hearing, bool *is_lone, struct error *err);
/* For such a unit. */
bool audit_is_drawn_alone(const struct hearing *hearing);
