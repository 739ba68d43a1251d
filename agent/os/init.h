/* A container's first process inherits every orphan, and ignores any signal that it does not take.
 */
#pragma once

#include "common/error.h"

/* If this is process 1, goes on in a child, while it stays to reap orphans and pass signals on. It
 * ends as the child does. Call it before any thread starts. */
bool init_step_aside(struct error *err);
