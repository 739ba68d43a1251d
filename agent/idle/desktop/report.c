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
#include "common/log.h"
#include "common/thread.h"

/* A logout often signals its programs before it ends the display server. */
#define LOGOUT_PATIENCE_SECONDS 2

struct reporter {
    struct path folder;
    char desktop[NAME_BYTES];
    struct watch *watch;
};

static bool send_report(const struct reporter *reporter, struct sighting sighting,
                        struct error *err)
{
    static const char *const states[] = {
        [ACTIVITY_ACTIVE] = "active", [ACTIVITY_IDLE] = "idle", [ACTIVITY_ENDED] = "ended"};
    json_t *request =
        json_pack("{ss ss ss ss}", "command", "activity", "desktop", reporter->desktop, "source",
                  sighting.source->name, "state", states[sighting.activity]);
    json_t *reply;

    if (!control_ask(reporter->folder.text, request, &reply, err))
        return false;
    json_decref(reply);
    return true;
}

static void log_outcome(const struct reporter *reporter, const struct error *err)
{
    if (err->code == ERR_NONE)
        log_line("Reporting to the agent in %s.", reporter->folder.text);
    else if (err->code == ERR_NOT_FOUND)
        log_line("No agent is running in %s. Waiting for one.", reporter->folder.text);
    else
        log_line("Cannot report, and will keep trying: %s", err->message);
}

static void *report(void *context)
{
    const struct reporter *reporter = context;
    enum error_code outcome = ERR_NONE;
    struct sighting sighting = {ACTIVITY_ACTIVE, NULL};

    for (bool first = true; sighting.activity != ACTIVITY_ENDED; first = false) {
        struct error err;

        sighting = watch_next(reporter->watch, outcome != ERR_NONE);
        if (send_report(reporter, sighting, &err))
            err.code = ERR_NONE;
        if (first || err.code != outcome)
            log_outcome(reporter, &err);
        outcome = err.code;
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
    if (!folder_choose(arguments, &reporter.folder, err) || !open_best(&source, &link, err))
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
