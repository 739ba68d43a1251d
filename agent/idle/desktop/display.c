#include "agent/idle/desktop/display.h"

#include <errno.h>
#include <stdlib.h>

#include "common/file.h"

static const char *variable(const char *name)
{
    const char *value = getenv(name);

    return value ? value : "";
}

bool display_is_wayland(void)
{
    return variable("WAYLAND_DISPLAY")[0] || text_equal(variable("XDG_SESSION_TYPE"), "wayland");
}

const char *display_name(void)
{
    return variable(variable("WAYLAND_DISPLAY")[0] ? "WAYLAND_DISPLAY" : "DISPLAY");
}

bool display_connect_wayland(struct wl_display **display, struct error *err)
{
    const char *name = variable("WAYLAND_DISPLAY");

    if (!name[0])
        return error_set(err, ERR_NOT_FOUND, "WAYLAND_DISPLAY is not set");
    if (name[0] != '/' && !variable("XDG_RUNTIME_DIR")[0])
        return error_set(err, ERR_NOT_FOUND, "XDG_RUNTIME_DIR is not set");
    *display = wl_display_connect(name);
    if (*display)
        return true;
    const bool gone = errno == ENOENT || errno == ECONNREFUSED;
    error_record_errno(err, "cannot connect to the compositor at %.100s", name);
    return error_recode(err, gone ? ERR_GONE : ERR_SYSTEM);
}

bool display_connect_x11(xcb_connection_t **connection, struct error *err)
{
    const char *name = variable("DISPLAY");

    if (!name[0])
        return error_set(err, ERR_NOT_FOUND, "DISPLAY is not set");
    /* Left to itself, xcb tries a TCP port when a local server has gone, and anyone may hold it. */
    *connection = xcb_connect(path_printf("%s%s", name[0] == ':' ? "unix/" : "", name).text, NULL);
    if (!xcb_connection_has_error(*connection))
        return true;
    xcb_disconnect(*connection);
    /* After a logout, the login screen's server may have the same name. It refuses us. */
    return error_set(err, ERR_GONE, "no X server at %.100s accepts this user", name);
}

bool display_answers(struct error *err)
{
    struct wl_display *display;
    xcb_connection_t *connection;

    if (!variable("WAYLAND_DISPLAY")[0]) {
        if (!display_connect_x11(&connection, err))
            return false;
        xcb_disconnect(connection);
        return true;
    }
    if (!display_connect_wayland(&display, err))
        return false;
    const bool ok = wl_display_roundtrip(display) >= 0 ||
                    error_errno(err, "the compositor dropped the connection");
    wl_display_disconnect(display);
    return ok;
}
