/* Follows a desktop on a thread of its own, and decides what to say of it and when. Whatever is
 * in doubt, such as a server that does not answer, counts as active. */
#pragma once

#include "agent/idle/desktop/source.h"

#define WATCH_REPEAT_MS 5000

enum activity {
    ACTIVITY_ACTIVE,
    ACTIVITY_IDLE,
    ACTIVITY_ENDED
};

struct sighting {
    enum activity activity;
    const struct source *source;
};

struct watch;

/* Takes over `link`. The watch lasts as long as the program, since its thread may be stuck. */
struct watch *watch_start(const struct source *source, void *link);
/* Waits until there is something to report: a change, or the same again after WATCH_REPEAT_MS, or
 * after a moment if the caller `retries`. For one thread only. */
struct sighting watch_next(struct watch *watch, bool retries);
/* From now on the desktop is active or ended, never idle. */
void watch_wind_down(struct watch *watch);
