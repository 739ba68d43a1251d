/* The ways to learn from a desktop whether anyone is using it. None of them is shown a key: the
 * display server says only that input has stopped, or has begun again. */
#pragma once

#include "agent/idle/desktops.h"
#include "common/error.h"

/* How long without input is "idle". The agent adds the owner's longer wait. */
#define SOURCE_IDLE_MS DESKTOP_IDLE_AFTER_MS
#define SOURCE_COUNT 4

/* Any of these may block for as long as the server is frozen: trial.h and watch.h keep the time.
 * `ping` and `listen` return false when the link is lost. */
struct source {
    const char *name;
    const char *mechanism;
    bool (*open)(void **link, struct error *err);
    /* Returns once the server has answered. */
    bool (*ping)(void *link);
    /* Takes in the server's news, waiting up to `wait_ms` for some. A new link is not idle. */
    bool (*listen)(void *link, int wait_ms, bool *idle);
    void (*close)(void *link);
};

extern const struct source wayland_source, kde_source, x11_source, gnome_source;
/* The best first. */
extern const struct source *const sources[SOURCE_COUNT];
