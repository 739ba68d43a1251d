/* lull-idle run: tells the agent what the desktop is doing, until a logout or a signal. */
#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "agent/folder.h"
#include "agent/idle/desktop/commands.h"
#include "agent/idle/desktop/display.h"
#include "agent/idle/desktop/trial.h"
#include "agent/idle/desktop/watch.h"
#include "agent/os/control.h"
#include "agent/service.h"
#include "common/log.h"
#include "common/thread.h"

/* A logout often signals its programs before it ends the display server. */
#define LOGOUT_PATIENCE_SECONDS 2

struct reporter {
    struct path folder;
    char desktop[NAME_BYTES];
    struct watch *watch;
};

struct listener {
    const char *folder;
    bool was_tried;
    enum error_code outcome;
};

static bool send_report(const struct reporter *reporter, const char *folder,
                        struct sighting sighting, struct error *err)
{
    static const char *const states[] = {
        [ACTIVITY_ACTIVE] = "active", [ACTIVITY_IDLE] = "idle", [ACTIVITY_ENDED] = "ended"};
    json_t *request =
        json_pack("{ss ss ss ss}", "command", "activity", "desktop", reporter->desktop, "source",
                  sighting.source->name, "state", states[sighting.activity]);
    json_t *reply;

    if (!control_ask(folder, request, &reply, err))
        return false;
    json_decref(reply);
    return true;
}

/* Logs each change in how that goes, but not that an agent which is not expected is absent. */
static void tell(const struct reporter *reporter, struct listener *listener, bool is_expected,
                 struct sighting sighting)
{
    struct error err;

    if (send_report(reporter, listener->folder, sighting, &err))
        err.code = ERR_NONE;
    if (!listener->was_tried || err.code != listener->outcome) {
        if (err.code == ERR_NONE)
            log_line("Reporting to the agent in %s.", listener->folder);
        else if (err.code != ERR_NOT_FOUND)
            log_line("Cannot report, and will keep trying: %s", err.message);
        else if (is_expected)
            log_line("No agent is running in %s. Waiting for one.", listener->folder);
    }
    *listener = (struct listener){listener->folder, true, err.code};
}

static void *report(void *context)
{
    const struct reporter *reporter = context;
    struct listener own = {.folder = reporter->folder.text}, service = {.folder = service_folder()};
    struct sighting sighting = {ACTIVITY_ACTIVE, NULL};

    /* The service hears of this desktop whatever other agent does, since it too must keep away. */
    for (bool is_unheard = false; sighting.activity != ACTIVITY_ENDED;) {
        sighting = watch_next(reporter->watch, is_unheard);
        const bool has_service = service_exists() && !service_has_folder(own.folder);
        if (has_service)
            tell(reporter, &service, true, sighting);
        tell(reporter, &own, !has_service, sighting);
        is_unheard = own.outcome != ERR_NONE && (!has_service || service.outcome != ERR_NONE);
    }
    log_line("The desktop has ended.");
    kill(getpid(), SIGTERM); /* wakes the main thread */
    return NULL;
}

static bool open_best(const struct source **source, void **link, struct error *err)
{
    struct error reasons[SOURCE_COUNT];

    for (int i = 0; i < SOURCE_COUNT; i++) {
        *source = sources[i];
        if (trial_finish(trial_start(*source), link, &reasons[i]))
            return true;
    }
    error_record(err, ERR_NOT_FOUND, "cannot tell when this desktop is in use. Tried");
    for (int i = 0; i < SOURCE_COUNT; i++)
        error_append(err, "%s %s (%.160s)", i ? "," : "", sources[i]->name, reasons[i].message);
    error_append(err, ". Start lull-idle inside the desktop, as the user who is logged in: "
                      "\"lull-idle autostart\" arranges that.");
    return false;
}

static bool run(const struct arguments *arguments, struct error *err)
{
    static struct reporter reporter; /* its thread may outlast this function */
    const struct source *source;
    struct timespec deadline;
    void *link;

    thread_hold_stop_signals();
    if (!folder_choose_own(arguments, &reporter.folder, err) || !open_best(&source, &link, err))
        return false;
    text_copy_printable(reporter.desktop, sizeof reporter.desktop, display_name());
    log_use_timestamps();
    log_line("Watching %s through %s.", reporter.desktop, source->mechanism);
    reporter.watch = watch_start(source, link);
    const pthread_t thread = thread_start(report, &reporter);

    thread_await_stop_signal();
    watch_wind_down(reporter.watch);
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += LOGOUT_PATIENCE_SECONDS;
    pthread_clockjoin_np(thread, NULL, CLOCK_MONOTONIC, &deadline);
    return true;
}

const struct command report_command = {
    "run", "", 0, 0, "Tell the agent whether this desktop is in use, until logout", NULL, run};
