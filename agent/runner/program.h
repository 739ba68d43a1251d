/* "lull-runner program": the other end of common/program_client.h. This process stays outside the
 * program's namespaces, holds it to its limits, and passes on what it prints and writes. */
#pragma once

#include "common/error.h"

/* Takes one job from the channel, and runs it to its end. */
bool program_supervise(struct error *err);
/* Goes through all the steps of confining, with nothing to run, and greets the channel. */
bool program_try_confining(struct error *err);
