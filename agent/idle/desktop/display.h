/* The display server that the environment names. Connecting blocks while the server is frozen. */
#pragma once

#include <wayland-client.h>
#include <xcb/xcb.h>

#include "common/error.h"

bool display_is_wayland(void);
/* $WAYLAND_DISPLAY, or else $DISPLAY, or else "". */
const char *display_name(void);

/* In these three, ERR_GONE means that the server is no longer there for this user. */
bool display_connect_wayland(struct wl_display **display, struct error *err);
bool display_connect_x11(xcb_connection_t **connection, struct error *err);
bool display_answers(struct error *err);
