#include "agent/idle/logind.h"

#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "agent/idle/logind_sessions.h"
#include "agent/os/wake.h"
#include "common/backoff.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "common/thread.h"

#define BUS "org.freedesktop.DBus"
#define PROPERTIES BUS ".Properties"
#define LOGIND "org.freedesktop.login1"
#define MANAGER LOGIND ".Manager"
#define SESSION LOGIND ".Session"
#define MANAGER_PATH "/org/freedesktop/login1"

#define FIRST_VIEW_MS 1000
#define CALL_MS 5000
#define RETRY_LONGEST_MS 30000
/* logind does not announce every change: not that a session is closing, for one. */
#define REREAD_MS 30000

struct logind {
    void (*on_change)(void *context, const struct logind_view *view);
    void *context;
    pthread_t thread;
    struct wake wake;
    atomic_bool is_stopping, may_sleep;

    /* The rest belongs to the thread. */
    sd_bus *bus;
    char owner[NAME_BYTES]; /* logind's unique name, while we follow it */
    int inhibitor_fd;
    bool has_new_owner, needs_sessions, needs_inhibitor, has_read_sessions;
    struct logind_sessions sessions;
    struct logind_view view;
    int64_t first_view_ms; /* when the first is due, or INT64_MAX once it is out */
};

struct method {
    const char *service, *path, *interface, *name;
};

static void publish(struct logind *logind)
{
    logind->first_view_ms = INT64_MAX;
    if (!logind->is_stopping)
        logind->on_change(logind->context, &logind->view);
}

static void publish_problem(struct logind *logind, const char *problem)
{
    char shown[sizeof logind->view.problem];

    text_copy_printable(shown, sizeof shown, problem);
    if (text_equal(shown, logind->view.problem))
        return;
    memcpy(logind->view.problem, shown, sizeof shown);
    publish(logind);
}

static void note_sleep(struct logind *logind, bool is_sleeping)
{
    if (is_sleeping == logind->view.is_sleeping)
        return;
    logind->may_sleep = false;
    logind->view.is_sleeping = is_sleeping;
    logind->needs_inhibitor = !is_sleeping;
    if (logind->view.is_reachable)
        publish(logind);
}

static void note_signal(struct logind *logind, sd_bus_message *message)
{
    const char *sender = sd_bus_message_get_sender(message);
    int is_sleeping;

    if (sender && text_equal(sender, BUS) &&
        sd_bus_message_is_signal(message, BUS, "NameOwnerChanged") > 0)
        logind->has_new_owner = true;
    /* Anyone can address a signal to us, whatever we have subscribed to. */
    if (!sender || !text_equal(sender, logind->owner))
        return;
    if (sd_bus_message_is_signal(message, MANAGER, "PrepareForSleep") > 0) {
        if (sd_bus_message_read(message, "b", &is_sleeping) > 0)
            note_sleep(logind, is_sleeping);
    } else if (sd_bus_message_is_signal(message, NULL, NULL) > 0) {
        logind_sessions_doubt(&logind->sessions, sd_bus_message_get_path(message));
        logind->needs_sessions = true;
    }
}

/* Handles one message, or waits for one. This is the thread's only wait, so nothing that hangs can
 * hold up sleep or stopping. Returns false at the deadline, on stopping and if the bus is lost. */
static bool step(struct logind *logind, int64_t deadline_ms)
{
    struct pollfd fds[] = {{logind->wake.fd, POLLIN, 0}, {-1, 0, 0}};
    const int64_t now_ms = clock_monotonic_ms();

    if (logind->view.is_sleeping && logind->may_sleep)
        file_close(&logind->inhibitor_fd);
    if (now_ms >= logind->first_view_ms)
        publish_problem(logind, "logind has not answered yet");
    if (logind->is_stopping || now_ms >= deadline_ms)
        return false;
    if (logind->bus) {
        sd_bus_message *message = NULL;
        const int status = sd_bus_process(logind->bus, &message);

        if (message)
            note_signal(logind, message);
        sd_bus_message_unref(message);
        if (status != 0)
            return status > 0;
        fds[1].fd = sd_bus_get_fd(logind->bus);
        fds[1].events = (short)sd_bus_get_events(logind->bus);
    }
    poll(fds, COUNT_OF(fds), (int)(LESSER(deadline_ms, logind->first_view_ms) - now_ms));
    if (fds[0].revents)
        wake_await(&logind->wake, 0);
    return true;
}

static int keep_reply(sd_bus_message *message, void *context, sd_bus_error *unused)
{
    (void)unused;
    *(sd_bus_message **)context = sd_bus_message_ref(message);
    return 1;
}

static bool check_reply(const struct method *method, sd_bus_message *reply, struct error *err)
{
    const sd_bus_error *refusal = sd_bus_message_get_error(reply);

    if (!refusal)
        return true;
    if (sd_bus_error_has_name(refusal, SD_BUS_ERROR_NAME_HAS_NO_OWNER) ||
        sd_bus_error_has_name(refusal, SD_BUS_ERROR_SERVICE_UNKNOWN))
        return error_set(err, ERR_NETWORK, "logind is not running");
    const bool is_gone = sd_bus_error_has_name(refusal, SD_BUS_ERROR_UNKNOWN_OBJECT) ||
                         sd_bus_error_has_name(refusal, LOGIND ".NoSuchSession");
    return error_set(err, is_gone ? ERR_GONE : ERR_FORBIDDEN, "%s failed: %s", method->name,
                     refusal->message ? refusal->message : refusal->name);
}

/* On success the caller frees the reply. Signals are handled meanwhile. */
static bool call(struct logind *logind, const struct method *method, sd_bus_message **reply,
                 struct error *err, const char *signature, ...)
{
    const int64_t deadline_ms = clock_monotonic_ms() + CALL_MS;
    sd_bus_message *request = NULL;
    sd_bus_slot *slot = NULL;
    va_list arguments;

    *reply = NULL;
    va_start(arguments, signature);
    const bool is_sent =
        sd_bus_message_new_method_call(logind->bus, &request, method->service, method->path,
                                       method->interface, method->name) >= 0 &&
        sd_bus_message_set_auto_start(request, false) >= 0 &&
        sd_bus_message_appendv(request, signature, arguments) >= 0 &&
        sd_bus_call_async(logind->bus, &slot, request, keep_reply, reply, 0) >= 0;
    va_end(arguments);
    while (is_sent && !*reply && step(logind, deadline_ms))
        continue;
    sd_bus_slot_unref(slot);
    sd_bus_message_unref(request);
    if (!*reply)
        return error_set(err, ERR_NETWORK, "%s does not answer",
                         text_equal(method->service, BUS) ? "the system bus" : "logind");
    if (check_reply(method, *reply, err))
        return true;
    *reply = sd_bus_message_unref(*reply);
    return false;
}

static bool subscribe(struct logind *logind, struct error *err)
{
    static const struct method add_match = {BUS, "/org/freedesktop/DBus", BUS, "AddMatch"};
    static const char *const rules[] = {
        "type='signal',sender='" BUS "',member='NameOwnerChanged',arg0='" LOGIND "'",
        "type='signal',sender='" LOGIND "',interface='" MANAGER "'",
        "type='signal',sender='" LOGIND "',member='PropertiesChanged',arg0='" SESSION "'",
    };
    const int status = sd_bus_open_system(&logind->bus);
    sd_bus_message *reply;

    if (status < 0)
        return error_set(err, ERR_NETWORK, "cannot reach the system bus: %s", strerror(-status));
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        if (!call(logind, &add_match, &reply, err, "s", rules[i]))
            return false;
        sd_bus_message_unref(reply);
    }
    return true;
}

static bool greet(struct logind *logind, struct error *err)
{
    static const struct method get = {LOGIND, MANAGER_PATH, PROPERTIES, "Get"};
    sd_bus_message *reply;
    int is_sleeping = 0;

    if (!call(logind, &get, &reply, err, "ss", MANAGER, "PreparingForSleep"))
        return false;
    const char *sender = sd_bus_message_get_sender(reply);
    text_copy_printable(logind->owner, sizeof logind->owner, sender ? sender : "");
    sd_bus_message_read(reply, "v", "b", &is_sleeping);
    sd_bus_message_unref(reply);
    logind->has_new_owner = false;
    logind->needs_inhibitor = true;
    note_sleep(logind, is_sleeping);
    return true;
}

static bool read_session(struct logind *logind, struct logind_session *session, struct error *err)
{
    sd_bus_message *reply = NULL;
    bool has_arrived = false;
    char *path = NULL;

    if (sd_bus_path_encode(LOGIND_SESSION_PATHS, session->login.id, &path) < 0)
        return error_set(err, ERR_SYSTEM, "cannot name logind's session %s", session->login.id);
    session->is_stale = false;
    const bool ok = call(logind, &(struct method){LOGIND, path, PROPERTIES, "GetAll"}, &reply, err,
                         "s", SESSION) &&
                    logind_sessions_take_properties(session, reply, &has_arrived, err);
    sd_bus_message_unref(reply);
    free(path);
    if (has_arrived && logind->has_read_sessions)
        logind->view.login_ms = clock_monotonic_ms();
    if (!ok && err->code == ERR_GONE)
        session->is_person = false;
    return ok || err->code == ERR_GONE;
}

static bool is_same_login(const struct login *a, const struct login *b)
{
    return a->uid == b->uid && text_equal(a->user, b->user) && text_equal(a->id, b->id) &&
           a->is_graphical == b->is_graphical && a->is_remote == b->is_remote &&
           a->is_in_front == b->is_in_front && a->is_locked == b->is_locked;
}

static bool read_sessions(struct logind *logind, struct error *err)
{
    static const struct method list = {LOGIND, MANAGER_PATH, MANAGER, "ListSessions"};
    struct logind_view *view = &logind->view;
    const struct logind_view before = *view;
    sd_bus_message *reply;

    logind->needs_sessions = false;
    bool ok = call(logind, &list, &reply, err, "") &&
              logind_sessions_take_list(&logind->sessions, reply, err);
    sd_bus_message_unref(reply);
    for (size_t i = 0; ok && i < logind->sessions.count; i++)
        if (logind->sessions.all[i].is_stale)
            ok = read_session(logind, &logind->sessions.all[i], err);
    if (!ok)
        return false;
    logind->has_read_sessions = true;
    logind_sessions_show(&logind->sessions, view);
    bool is_same = before.is_reachable && before.login_ms == view->login_ms &&
                   before.login_count == view->login_count;
    for (int i = 0; is_same && i < view->login_count; i++)
        is_same = is_same_login(&before.logins[i], &view->logins[i]);
    if (!before.is_reachable)
        view->problem[0] = '\0';
    view->is_reachable = true;
    if (!is_same)
        publish(logind);
    return true;
}

/* A refusal is no failure: sleep is still announced, only without waiting for us. */
static bool inhibit(struct logind *logind, struct error *err)
{
    static const struct method take = {LOGIND, MANAGER_PATH, MANAGER, "Inhibit"};
    sd_bus_message *reply;
    int fd;

    logind->needs_inhibitor = false;
    if (logind->inhibitor_fd >= 0)
        return true;
    if (!call(logind, &take, &reply, err, "ssss", "sleep", "lull", "Leaving the GPU", "delay")) {
        if (err->code == ERR_NETWORK)
            return false;
        error_record_prefix(err, "cannot delay sleep");
        publish_problem(logind, err->message);
        return true;
    }
    if (sd_bus_message_read(reply, "h", &fd) > 0)
        logind->inhibitor_fd = fcntl(fd, F_DUPFD_CLOEXEC, 3);
    sd_bus_message_unref(reply);
    publish_problem(logind, logind->inhibitor_fd < 0 ? "cannot delay sleep: no lock came" : "");
    return true;
}

/* Ends only with a failure, which stopping is too. */
static bool follow(struct logind *logind, struct error *err)
{
    int64_t reread_ms = INT64_MIN;

    while (!logind->has_new_owner) {
        if (clock_monotonic_ms() >= reread_ms) {
            reread_ms = clock_monotonic_ms() + REREAD_MS;
            logind_sessions_doubt(&logind->sessions, NULL);
            logind->needs_sessions = true;
        }
        if (logind->needs_sessions && !read_sessions(logind, err))
            return false;
        if (logind->needs_inhibitor && !inhibit(logind, err))
            return false;
        if (!logind->needs_sessions && !logind->needs_inhibitor && !logind->has_new_owner &&
            !step(logind, reread_ms) && clock_monotonic_ms() < reread_ms)
            return error_set(err, ERR_NETWORK, "the system bus has gone");
    }
    return error_set(err, ERR_NETWORK, "logind is not running");
}

static void lose(struct logind *logind, const char *problem)
{
    logind->owner[0] = '\0';
    logind->has_new_owner = false;
    file_close(&logind->inhibitor_fd);
    if (logind->view.is_reachable)
        logind->view.problem[0] = '\0';
    logind->view.is_reachable = logind->view.is_sleeping = false;
    logind->view.login_count = 0;
    publish_problem(logind, problem);
}

static void *run(void *context)
{
    struct logind *logind = context;
    struct backoff backoff = {0};
    struct error err;

    while (!logind->is_stopping) {
        if (subscribe(logind, &err) && greet(logind, &err))
            follow(logind, &err);
        if (logind->view.is_reachable)
            backoff = (struct backoff){0};
        lose(logind, err.message);
        backoff = backoff_after_failure(backoff, clock_monotonic_ms(), RETRY_LONGEST_MS, 0);
        /* While the bus lasts, it tells us when logind comes. */
        while (!logind->has_new_owner && step(logind, backoff.until_ms))
            continue;
        logind->bus = sd_bus_close_unref(logind->bus);
        while (!logind->has_new_owner && step(logind, backoff.until_ms))
            continue;
    }
    return NULL;
}

struct logind *logind_start(void (*on_change)(void *context, const struct logind_view *view),
                            void *context)
{
    struct logind *logind = memory_new(1, sizeof *logind);
    struct error err;

    /* As for a thread or for memory, there is nothing better to do. */
    if (!wake_open(&logind->wake, &err)) {
        log_line("%s", err.message);
        abort();
    }
    logind->on_change = on_change;
    logind->context = context;
    logind->inhibitor_fd = -1;
    logind->view.login_ms = INT64_MIN;
    logind->first_view_ms = clock_monotonic_ms() + FIRST_VIEW_MS;
    logind->thread = thread_start(run, logind);
    return logind;
}

void logind_allow_sleep(struct logind *logind)
{
    if (!atomic_exchange(&logind->may_sleep, true))
        wake_up(&logind->wake);
}

void logind_stop(struct logind *logind)
{
    logind->is_stopping = true;
    wake_up(&logind->wake);
    pthread_join(logind->thread, NULL);
    wake_close(&logind->wake);
    free(logind->sessions.all);
    free(logind);
}
