/* A lane: one thread and one stream. The first also loads the bundle and runs its setup. */
#pragma once

#include "agent/runner/crew.h"

/* With the crew's lock. */
bool lane_start(struct crew *crew, struct error *err);
