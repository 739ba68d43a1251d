/* Wayland: ext-idle-notify-v1, and KDE's protocol from which it grew. Each gives a timer for a
 * seat, with the same two events. The build generates a header for each that it has the XML of. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>

#include "agent/idle/desktop/display.h"
#include "agent/idle/desktop/source.h"
#include "common/text.h"

#define MAX_SEATS 16

struct seat {
    uint32_t global;
    struct wl_seat *proxy; /* NULL in a free place */
    struct wl_proxy *timer;
    bool idle;
};

struct protocol {
    const struct wl_interface *notifier;
    void *(*start_timer)(void *notifier, struct seat *seat);
};

struct wayland {
    const struct protocol *protocol;
    struct wl_display *display;
    struct wl_registry *registry;
    struct wl_proxy *notifier;
    struct seat seats[MAX_SEATS];
    bool misses_a_seat;
};

static void add_seat(struct wayland *wayland, uint32_t global)
{
    for (struct seat *seat = wayland->seats; seat < wayland->seats + MAX_SEATS; seat++)
        if (!seat->proxy) {
            seat->global = global;
            seat->proxy = wl_registry_bind(wayland->registry, global, &wl_seat_interface, 1);
            return;
        }
    wayland->misses_a_seat = true;
}

/* The timer's events are ignored from here on, and the compositor frees it with the connection. */
static void drop_seat(struct seat *seat)
{
    if (seat->timer)
        wl_proxy_destroy(seat->timer);
    if (seat->proxy)
        wl_seat_destroy(seat->proxy);
    *seat = (struct seat){0};
}

static void on_global(void *context, struct wl_registry *registry, uint32_t global,
                      const char *interface, uint32_t version)
{
    struct wayland *wayland = context;

    (void)version;
    if (text_equal(interface, wl_seat_interface.name))
        add_seat(wayland, global);
    else if (text_equal(interface, wayland->protocol->notifier->name) && !wayland->notifier)
        wayland->notifier = wl_registry_bind(registry, global, wayland->protocol->notifier, 1);
    for (struct seat *seat = wayland->seats; seat < wayland->seats + MAX_SEATS; seat++)
        if (wayland->notifier && seat->proxy && !seat->timer)
            seat->timer = wayland->protocol->start_timer(wayland->notifier, seat);
}

static void on_global_removed(void *context, struct wl_registry *registry, uint32_t global)
{
    struct wayland *wayland = context;

    (void)registry;
    for (struct seat *seat = wayland->seats; seat < wayland->seats + MAX_SEATS; seat++)
        if (seat->global == global)
            drop_seat(seat);
}

static int count_seats(const struct wayland *wayland, bool idle)
{
    int count = 0;

    for (const struct seat *seat = wayland->seats; seat < wayland->seats + MAX_SEATS; seat++)
        count += seat->proxy && seat->idle == idle;
    return count;
}

static bool ping(void *link)
{
    const struct wayland *wayland = link;

    return wl_display_roundtrip(wayland->display) >= 0;
}

static void close_link(void *link)
{
    struct wayland *wayland = link;

    for (int i = 0; i < MAX_SEATS; i++)
        drop_seat(&wayland->seats[i]);
    if (wayland->notifier)
        wl_proxy_destroy(wayland->notifier);
    wl_registry_destroy(wayland->registry);
    wl_display_disconnect(wayland->display);
    free(wayland);
}

static bool start_timers(struct wayland *wayland, struct error *err)
{
    static const struct wl_registry_listener listener = {on_global, on_global_removed};

    wayland->registry = wl_display_get_registry(wayland->display);
    wl_registry_add_listener(wayland->registry, &listener, wayland);
    if (!ping(wayland))
        return error_errno(err, "the compositor dropped the connection");
    if (!wayland->notifier)
        return error_set(err, ERR_NOT_FOUND, "the compositor does not offer %s",
                         wayland->protocol->notifier->name);
    if (count_seats(wayland, false) + count_seats(wayland, true) == 0)
        return error_set(err, ERR_NOT_FOUND, "the compositor has no seat");
    if (wayland->misses_a_seat)
        return error_set(err, ERR_TOO_LARGE, "the compositor has over %d seats", MAX_SEATS);
    return ping(wayland) || error_errno(err, "the compositor refused an idle timer");
}

static bool open_link(const struct protocol *protocol, const char *package, void **link,
                      struct error *err)
{
    struct wl_display *display;

    if (!protocol->notifier)
        return error_set(err, ERR_NOT_FOUND, "left out of this build, for want of %s", package);
    if (!display_connect_wayland(&display, err))
        return false;
    struct wayland *wayland = memory_new(1, sizeof *wayland);
    wayland->protocol = protocol;
    wayland->display = display;
    if (!start_timers(wayland, err)) {
        close_link(wayland);
        return false;
    }
    *link = wayland;
    return true;
}

static bool listen_to(void *link, int wait_ms, bool *idle)
{
    const struct wayland *wayland = link;
    struct pollfd input = {.fd = wl_display_get_fd(wayland->display), .events = POLLIN};
    int handled = wl_display_dispatch_pending(wayland->display);

    if (wl_display_flush(wayland->display) < 0 && errno != EAGAIN)
        return false;
    if (handled == 0 && poll(&input, 1, wait_ms) > 0)
        handled = wl_display_dispatch(wayland->display);
    *idle = !wayland->misses_a_seat && count_seats(wayland, true) && !count_seats(wayland, false);
    return handled >= 0;
}

#if __has_include(<ext_idle.h>)
#include <ext_idle.h>

static void on_ext_idle(void *seat, struct ext_idle_notification_v1 *timer)
{
    (void)timer;
    ((struct seat *)seat)->idle = true;
}

static void on_ext_resumed(void *seat, struct ext_idle_notification_v1 *timer)
{
    (void)timer;
    ((struct seat *)seat)->idle = false;
}

/* This kind of timer heeds idle inhibitors, so a film counts as use. */
static void *start_ext_timer(void *notifier, struct seat *seat)
{
    static const struct ext_idle_notification_v1_listener listener = {on_ext_idle, on_ext_resumed};
    struct ext_idle_notification_v1 *timer =
        ext_idle_notifier_v1_get_idle_notification(notifier, SOURCE_IDLE_MS, seat->proxy);

    ext_idle_notification_v1_add_listener(timer, &listener, seat);
    return timer;
}

static const struct protocol ext_protocol = {&ext_idle_notifier_v1_interface, start_ext_timer};
#else
static const struct protocol ext_protocol = {0};
#endif

#if __has_include(<kde_idle.h>)
#include <kde_idle.h>

static void on_kde_idle(void *seat, struct org_kde_kwin_idle_timeout *timer)
{
    (void)timer;
    ((struct seat *)seat)->idle = true;
}

static void on_kde_resumed(void *seat, struct org_kde_kwin_idle_timeout *timer)
{
    (void)timer;
    ((struct seat *)seat)->idle = false;
}

static void *start_kde_timer(void *notifier, struct seat *seat)
{
    static const struct org_kde_kwin_idle_timeout_listener listener = {on_kde_idle, on_kde_resumed};
    struct org_kde_kwin_idle_timeout *timer =
        org_kde_kwin_idle_get_idle_timeout(notifier, seat->proxy, SOURCE_IDLE_MS);

    org_kde_kwin_idle_timeout_add_listener(timer, &listener, seat);
    return timer;
}

static const struct protocol kde_protocol = {&org_kde_kwin_idle_interface, start_kde_timer};
#else
static const struct protocol kde_protocol = {0};
#endif

static bool open_ext(void **link, struct error *err)
{
    return open_link(&ext_protocol, "wayland-protocols 1.27 or newer", link, err);
}

static bool open_kde(void **link, struct error *err)
{
    return open_link(&kde_protocol, "plasma-wayland-protocols", link, err);
}

const struct source wayland_source = {"wayland", "ext-idle-notify-v1", open_ext, ping, listen_to,
                                      close_link};
const struct source kde_source = {"kde", "org_kde_kwin_idle", open_kde,
                                  ping,  listen_to,           close_link};
