/* At the end of a batch, devices would stand idle while a few slow ones hold its last tasks. Those
 * tasks are marked late, so that their units want duplicates. Whichever finishes first counts. */
#pragma once

#include "server/schedule/docket.h"

/* Looks at a lane that has no fresh units to serve, if it is time to. Each unit that it handles
 * takes one from *budget, and it stops at 0. */
bool stragglers_find(struct schedule *schedule, struct batch *batch, struct lane *lane, int *budget,
                     struct error *err);
