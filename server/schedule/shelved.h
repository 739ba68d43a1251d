/* At the end of a lane, the units that were made to wait go on. Devices would otherwise stand idle
 * while sealed ones wait for their first reports; and no later report will vouch for parked ones.
 */
#pragma once

#include "server/schedule/docket.h"

/* For a lane with no fresh units. Each unit takes one from *budget, and it stops at 0. */
bool shelved_release(struct schedule *schedule, struct batch *batch, struct lane *lane, int *budget,
                     struct error *err);
