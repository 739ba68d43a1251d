/* X11: an alarm on the SYNC extension's counter of the time since the last input. */
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <xcb/randr.h>
#include <xcb/sync.h>

#include "agent/idle/desktop/display.h"
#include "agent/idle/desktop/source.h"

#define XWAYLAND "XWAYLAND"
#define COUNTER_NAME "IDLETIME"
/* A listed counter is its id, its resolution and its name's length, and then the padded name. */
#define LISTED_LENGTH_AT 12
#define LISTED_NAME_AT 14

struct x11 {
    xcb_connection_t *connection;
    xcb_sync_counter_t counter;
    xcb_sync_alarm_t alarm;
    uint8_t alarm_event;
    bool idle;
};

static bool has_xwayland_output(xcb_connection_t *connection)
{
    const xcb_query_extension_reply_t *randr = xcb_get_extension_data(connection, &xcb_randr_id);

    if (!randr || !randr->present)
        return false;
    const xcb_window_t root = xcb_setup_roots_iterator(xcb_get_setup(connection)).data->root;
    xcb_randr_get_screen_resources_current_reply_t *screen =
        xcb_randr_get_screen_resources_current_reply(
            connection, xcb_randr_get_screen_resources_current(connection, root), NULL);
    xcb_randr_get_output_info_reply_t *output = NULL;

    if (screen && screen->num_outputs) {
        const xcb_randr_output_t first = *xcb_randr_get_screen_resources_current_outputs(screen);

        output = xcb_randr_get_output_info_reply(
            connection, xcb_randr_get_output_info(connection, first, screen->config_timestamp),
            NULL);
    }
    const bool found =
        output && output->name_len >= strlen(XWAYLAND) &&
        memcmp(xcb_randr_get_output_info_name(output), XWAYLAND, strlen(XWAYLAND)) == 0;
    free(output);
    free(screen);
    return found;
}

/* The environment may not show it, as under ssh. A new Xwayland has an extension of its name, and
 * an old one gives that name to its outputs. */
static bool is_xwayland(xcb_connection_t *connection)
{
    xcb_query_extension_reply_t *reply = xcb_query_extension_reply(
        connection, xcb_query_extension(connection, strlen(XWAYLAND), XWAYLAND), NULL);
    const bool present = reply && reply->present;

    free(reply);
    return present || has_xwayland_output(connection);
}

/* xcb's own accessor looks for each name two bytes too far on, so this reads the reply itself. */
static xcb_sync_counter_t find_counter(xcb_connection_t *connection)
{
    xcb_sync_list_system_counters_reply_t *reply = xcb_sync_list_system_counters_reply(
        connection, xcb_sync_list_system_counters(connection), NULL);
    xcb_sync_counter_t counter = XCB_NONE;

    if (!reply)
        return XCB_NONE;
    const char *list = (const char *)(reply + 1);
    const size_t size = (size_t)reply->length * 4;
    for (size_t at = 0; !counter && at + LISTED_NAME_AT + strlen(COUNTER_NAME) <= size;) {
        uint16_t length;

        memcpy(&length, list + at + LISTED_LENGTH_AT, sizeof length);
        if (length == strlen(COUNTER_NAME) &&
            memcmp(list + at + LISTED_NAME_AT, COUNTER_NAME, length) == 0)
            memcpy(&counter, list + at, sizeof counter);
        at += ((size_t)LISTED_NAME_AT + length + 3) / 4 * 4;
    }
    free(reply);
    return counter;
}

/* The alarm rings once, when the state is not the one we hold. It compares rather than waiting
 * for a crossing, so input that came just before it was set still rings it. */
static void set_alarm(const struct x11 *x11)
{
    const xcb_sync_change_alarm_value_list_t values = {
        .counter = x11->counter,
        .valueType = XCB_SYNC_VALUETYPE_ABSOLUTE,
        .value = {.lo = x11->idle ? SOURCE_IDLE_MS - 1 : SOURCE_IDLE_MS},
        .testType = x11->idle ? XCB_SYNC_TESTTYPE_NEGATIVE_COMPARISON
                              : XCB_SYNC_TESTTYPE_POSITIVE_COMPARISON,
        .events = true,
    };

    xcb_sync_change_alarm_aux(x11->connection, x11->alarm,
                              XCB_SYNC_CA_COUNTER | XCB_SYNC_CA_VALUE_TYPE | XCB_SYNC_CA_VALUE |
                                  XCB_SYNC_CA_TEST_TYPE | XCB_SYNC_CA_DELTA | XCB_SYNC_CA_EVENTS,
                              &values);
    xcb_flush(x11->connection);
}

static bool start_alarm(struct x11 *x11, struct error *err)
{
    xcb_connection_t *connection = x11->connection;
    const xcb_query_extension_reply_t *sync = xcb_get_extension_data(connection, &xcb_sync_id);

    if (is_xwayland(connection))
        return error_set(err, ERR_INVALID, "the X server is Xwayland, which misses native windows");
    if (!sync || !sync->present)
        return error_set(err, ERR_NOT_FOUND, "the X server has no SYNC extension");
    free(xcb_sync_initialize_reply(
        connection, xcb_sync_initialize(connection, XCB_SYNC_MAJOR_VERSION, XCB_SYNC_MINOR_VERSION),
        NULL));
    x11->counter = find_counter(connection);
    if (!x11->counter)
        return error_set(err, ERR_NOT_FOUND, "the X server has no " COUNTER_NAME " counter");
    x11->alarm_event = sync->first_event + XCB_SYNC_ALARM_NOTIFY;
    x11->alarm = xcb_generate_id(connection);
    xcb_sync_create_alarm(connection, x11->alarm, 0, NULL);
    set_alarm(x11);
    return true;
}

static void close_link(void *link)
{
    struct x11 *x11 = link;

    xcb_disconnect(x11->connection);
    free(x11);
}

static bool open_link(void **link, struct error *err)
{
    struct x11 x11 = {0};

    if (display_is_wayland())
        return error_set(err, ERR_INVALID,
                         "this is a Wayland session, where X11 misses the input to native windows");
    if (!display_connect_x11(&x11.connection, err))
        return false;
    if (!start_alarm(&x11, err)) {
        xcb_disconnect(x11.connection);
        return false;
    }
    *link = memory_copy(&x11, sizeof x11);
    return true;
}

static bool ping(void *link)
{
    const struct x11 *x11 = link;
    xcb_sync_query_alarm_reply_t *reply = xcb_sync_query_alarm_reply(
        x11->connection, xcb_sync_query_alarm(x11->connection, x11->alarm), NULL);
    const bool answered = reply != NULL;

    free(reply);
    return answered;
}

/* Returns whether there were any. */
static bool take_events(struct x11 *x11)
{
    xcb_generic_event_t *event;
    bool any = false;

    while ((event = xcb_poll_for_event(x11->connection))) {
        const xcb_sync_alarm_notify_event_t *ring = (const xcb_sync_alarm_notify_event_t *)event;

        if (event->response_type == x11->alarm_event) {
            x11->idle = ring->counter_value.hi > 0 || ring->counter_value.lo >= SOURCE_IDLE_MS;
            set_alarm(x11);
        }
        free(event);
        any = true;
    }
    return any;
}

static bool listen_to(void *link, int wait_ms, bool *idle)
{
    struct x11 *x11 = link;
    struct pollfd input = {.fd = xcb_get_file_descriptor(x11->connection), .events = POLLIN};

    if (!take_events(x11) && !xcb_connection_has_error(x11->connection) &&
        poll(&input, 1, wait_ms) > 0)
        take_events(x11);
    *idle = x11->idle;
    return !xcb_connection_has_error(x11->connection);
}

const struct source x11_source = {
    "x11", "the X server's " COUNTER_NAME " counter", open_link, ping, listen_to, close_link};
