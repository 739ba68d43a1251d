#include "agent/idle/desktop/source.h"

/* GNOME's is last because a user's desktops share one bus, so it may speak for another of them. */
const struct source *const sources[SOURCE_COUNT] = {&wayland_source, &kde_source, &x11_source,
                                                    &gnome_source};
