/* GNOME: Mutter's idle monitor, on the session bus. A watch for idleness fires each time that
 * input stops; a watch for input fires once, and is then gone. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <systemd/sd-bus.h>

#include "agent/idle/desktop/display.h"
#include "agent/idle/desktop/source.h"
#include "common/text.h"

#define MONITOR "org.gnome.Mutter.IdleMonitor"
#define MONITOR_PATH "/org/gnome/Mutter/IdleMonitor/Core"
#define BUS "org.freedesktop.DBus"
#define OWNER_CHANGES "type='signal',sender='" BUS "',member='NameOwnerChanged',arg0='" MONITOR "'"

struct gnome {
    sd_bus *bus;
    char owner[256]; /* the watches are this process's, and its successor knows nothing of them */
    uint32_t idle_watch, input_watch;
    bool idle, lost;
};

/* Calls a method that takes `interval_ms`, unless that is 0, and returns one value of `type`. */
static bool call(const struct gnome *gnome, const char *method, uint64_t interval_ms,
                 const char *type, void *value, struct error *err)
{
    sd_bus_message *reply = NULL;
    int status = sd_bus_call_method(gnome->bus, gnome->owner, MONITOR_PATH, MONITOR, method, NULL,
                                    &reply, interval_ms ? "t" : "", interval_ms);

    if (status >= 0)
        status = sd_bus_message_read(reply, type, value);
    sd_bus_message_unref(reply);
    return status > 0 || error_set(err, ERR_SYSTEM, MONITOR " failed at %s: %s", method,
                                   strerror(status ? -status : EBADMSG));
}

/* Input may have come before the watch for it was in place, so the time is read afterwards. */
static bool confirm_idle(struct gnome *gnome)
{
    struct error unused;
    uint64_t idle_ms = 0;
    const bool ok = (gnome->input_watch ||
                     call(gnome, "AddUserActiveWatch", 0, "u", &gnome->input_watch, &unused)) &&
                    call(gnome, "GetIdletime", 0, "t", &idle_ms, &unused);

    gnome->idle = idle_ms >= SOURCE_IDLE_MS;
    return ok;
}

static int on_watch_fired(sd_bus_message *signal, void *context, sd_bus_error *unused)
{
    struct gnome *gnome = context;
    uint32_t watch;

    (void)unused;
    if (sd_bus_message_read(signal, "u", &watch) <= 0)
        return 0;
    if (watch == gnome->input_watch) {
        gnome->input_watch = 0;
        gnome->idle = false;
    } else if (watch == gnome->idle_watch && !confirm_idle(gnome))
        gnome->lost = true;
    return 0;
}

static int on_owner_changed(sd_bus_message *signal, void *context, sd_bus_error *unused)
{
    (void)signal, (void)unused;
    ((struct gnome *)context)->lost = true;
    return 0;
}

static bool find_owner(struct gnome *gnome, struct error *err)
{
    sd_bus_message *reply = NULL;
    const char *owner;
    const bool ok = sd_bus_call_method(gnome->bus, BUS, "/org/freedesktop/DBus", BUS,
                                       "GetNameOwner", NULL, &reply, "s", MONITOR) >= 0 &&
                    sd_bus_message_read(reply, "s", &owner) > 0;

    if (ok)
        text_copy_printable(gnome->owner, sizeof gnome->owner, owner);
    sd_bus_message_unref(reply);
    return ok || error_set(err, ERR_NOT_FOUND, "nothing on the session bus offers " MONITOR);
}

static bool bus_did(int status, struct error *err)
{
    return status >= 0 ||
           error_set(err, ERR_SYSTEM, "cannot use the session bus: %s", strerror(-status));
}

static void close_link(void *link)
{
    struct gnome *gnome = link;

    sd_bus_close_unref(gnome->bus);
    free(gnome);
}

static bool open_link(void **link, struct error *err)
{
    struct gnome *gnome = memory_new(1, sizeof *gnome);

    /* The bus outlives a login, so it alone cannot show that this desktop is there. */
    if (!bus_did(sd_bus_open_user(&gnome->bus), err) ||
        !bus_did(sd_bus_add_match(gnome->bus, NULL, OWNER_CHANGES, on_owner_changed, gnome), err) ||
        !find_owner(gnome, err) || !display_answers(err) ||
        !bus_did(sd_bus_match_signal(gnome->bus, NULL, gnome->owner, MONITOR_PATH, MONITOR,
                                     "WatchFired", on_watch_fired, gnome),
                 err) ||
        !call(gnome, "AddIdleWatch", SOURCE_IDLE_MS, "u", &gnome->idle_watch, err)) {
        close_link(gnome);
        return false;
    }
    *link = gnome;
    return true;
}

static bool ping(void *link)
{
    struct error unused;
    uint64_t idle_ms;

    return call(link, "GetIdletime", 0, "t", &idle_ms, &unused);
}

static bool listen_to(void *link, int wait_ms, bool *idle)
{
    struct gnome *gnome = link;
    int status = sd_bus_process(gnome->bus, NULL);

    if (status == 0)
        status = sd_bus_wait(gnome->bus, (uint64_t)wait_ms * 1000);
    while (status > 0 && !gnome->lost)
        status = sd_bus_process(gnome->bus, NULL);
    *idle = gnome->idle;
    return (status >= 0 || status == -EINTR) && !gnome->lost;
}

const struct source gnome_source = {"gnome", MONITOR, open_link, ping, listen_to, close_link};
