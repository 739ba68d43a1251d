#include "agent/idle/host_policy.h"

#include <inttypes.h>

/* Somebody who has locked the screen has gone, unless they are typing their password. */
#define LOCKED_IDLE_MS 10000
#define MACHINE_STALE_MS 30000
#define REPORTER_ADVICE                                                                            \
    "Run \"lull-idle run\" there (\"lull-idle autostart\" does that at each login), or "           \
    "\"lull-agent set watch_desktop no\""

struct inquiry {
    struct finding *finding;
    const struct agent_settings *settings;
    const struct host_sample *sample;
};

static bool is_off(const struct inquiry *inquiry, bool is_wanted, const char *setting)
{
    if (!is_wanted)
        finding_say(inquiry->finding, FINDING_OFF, "turned off by the setting %s", setting);
    return !is_wanted;
}

/* A desktop that was started from a console may stay a text login to logind. */
static bool has_desktop(const struct host_sample *sample, const struct login *login)
{
    if (login->is_graphical)
        return true;
    for (int i = 0; i < sample->logind.login_count; i++)
        if (sample->logind.logins[i].is_graphical && sample->logind.logins[i].uid == login->uid)
            return false;
    return !login->is_remote && sample->machine.has_desktop &&
           sample->machine.desktop.uid == login->uid;
}

static bool is_in_use(const struct host_sample *sample, const struct login *login)
{
    return has_desktop(sample, login) && login->is_in_front && !login->is_locked;
}

static bool all_desktops_are_locked(const struct logind_view *logind)
{
    bool any = false;

    for (const struct login *login = logind->logins; login < logind->logins + logind->login_count;
         login++) {
        if (login->is_graphical && !login->is_locked)
            return false;
        any |= login->is_graphical;
    }
    return any;
}

static int64_t idle_ms(const struct inquiry *inquiry, bool lock_counts)
{
    const int64_t wanted_ms = 1000 * inquiry->settings->idle_seconds;

    return lock_counts && all_desktops_are_locked(&inquiry->sample->logind)
               ? LESSER(wanted_ms, LOCKED_IDLE_MS)
               : wanted_ms;
}

/* Says so, and returns true, if `what` happened too recently. */
static bool is_recent(const struct inquiry *inquiry, const char *what, int64_t at_ms,
                      int64_t wanted_ms)
{
    if (at_ms == INT64_MIN || inquiry->sample->now_ms - at_ms >= wanted_ms)
        return false;
    finding_say(inquiry->finding, FINDING_BLOCKS, "%s %s ago, so it waits %s more", what,
                word_duration(inquiry->sample->now_ms - at_ms).text,
                word_duration(at_ms + wanted_ms - inquiry->sample->now_ms).text);
    return true;
}

static bool is_reported(const struct desktops *desktops, uid_t uid)
{
    for (int i = 0; i < desktops->count; i++)
        if (desktops->list[i].uid == uid)
            return true;
    return false;
}

static bool finds_unseen_desktop(const struct inquiry *inquiry)
{
    const struct host_sample *sample = inquiry->sample;
    const char *owner = NULL;

    for (int i = 0; i < sample->logind.login_count; i++)
        if (is_in_use(sample, &sample->logind.logins[i]) &&
            !is_reported(&sample->desktops, sample->logind.logins[i].uid))
            owner = sample->logind.logins[i].user;
    if (!sample->logind.is_reachable && sample->machine.has_desktop &&
        (sample->machine.desktop.uid < FIRST_PERSON_UID
             ? !sample->desktops.count
             : !is_reported(&sample->desktops, sample->machine.desktop.uid)))
        owner = sample->machine.desktop.name;
    if (owner) {
        finding_say(inquiry->finding, FINDING_BLOCKS,
                    "it cannot see whether the desktop of %s is in use. " REPORTER_ADVICE, owner);
        inquiry->finding->needs_fixing = true;
    }
    return owner != NULL;
}

static bool desktop_blocks(const struct inquiry *inquiry, const struct desktop *desktop)
{
    const struct word name = word_printf("%.30s (%s)", desktop->name, desktop->source);

    if (desktop_is_silent(desktop, inquiry->sample->now_ms)) {
        finding_say(inquiry->finding, FINDING_BLOCKS,
                    "lull-idle has fallen silent on the desktop %s, so that counts as in "
                    "use. " REPORTER_ADVICE
                    ". If that desktop has gone, \"lull-agent resume\" forgets it",
                    name.text);
        inquiry->finding->needs_fixing = true;
        return true;
    }
    if (desktop->is_active) {
        finding_say(inquiry->finding, FINDING_BLOCKS, "the desktop %s is in use", name.text);
        return true;
    }
    return is_recent(inquiry, word_printf("the desktop %.50s was in use", name.text).text,
                     desktop->input_ms, idle_ms(inquiry, true));
}

static void judge_desktop(const struct inquiry *inquiry)
{
    const struct host_sample *sample = inquiry->sample;
    const struct desktop *latest = NULL;

    if (is_off(inquiry, inquiry->settings->watch_desktop, "watch_desktop"))
        return;
    if (!sample->has_logind_view || !sample->machine.looked_ms) {
        finding_say(inquiry->finding, FINDING_BLOCKS, "it is still looking for a desktop");
        return;
    }
    for (int i = 0; i < sample->desktops.count; i++) {
        if (desktop_blocks(inquiry, &sample->desktops.list[i]))
            return;
        if (!latest || sample->desktops.list[i].input_ms > latest->input_ms)
            latest = &sample->desktops.list[i];
    }
    if (finds_unseen_desktop(inquiry))
        return;
    if (latest)
        finding_say(inquiry->finding, FINDING_CLEAR, "%s (%s) has been idle for %s", latest->name,
                    latest->source, word_duration(sample->now_ms - latest->input_ms).text);
    else
        finding_say(inquiry->finding, FINDING_CLEAR, "%s",
                    host_policy_sees_desktop(sample)
                        ? "every desktop is locked or switched away from"
                        : "there is no desktop");
}

static void judge_logins(const struct inquiry *inquiry)
{
    const struct logind_view *logind = &inquiry->sample->logind;

    if (is_off(inquiry, inquiry->settings->watch_logins, "watch_logins"))
        return;
    if (!logind->is_reachable)
        finding_say(inquiry->finding, FINDING_OFF, "%s",
                    inquiry->sample->has_logind_view ? logind->problem : "it is asking logind");
    else if (logind->is_sleeping)
        finding_say(inquiry->finding, FINDING_BLOCKS, "the machine is going to sleep");
    else if (!is_recent(inquiry, "somebody logged in or unlocked", logind->login_ms,
                        idle_ms(inquiry, true)))
        finding_say(inquiry->finding, FINDING_CLEAR, "%s%s%s%s",
                    word_count(logind->login_count, "login").text,
                    all_desktops_are_locked(logind) ? ", and the screen is locked" : "",
                    logind->problem[0] ? "; " : "", logind->problem);
}

static void judge_terminals(const struct inquiry *inquiry)
{
    const struct terminal_news *terminals = &inquiry->sample->terminals;

    if (is_off(inquiry, inquiry->settings->watch_terminals, "watch_terminals"))
        return;
    if (terminals->count < 0)
        finding_say(inquiry->finding, FINDING_OFF, "no terminals can be seen in /dev");
    else if (terminals->input_ms == INT64_MIN)
        finding_say(inquiry->finding, FINDING_CLEAR, "no input on any terminal");
    else if (!is_recent(inquiry, word_printf("the terminal %.20s had input", terminals->name).text,
                        terminals->input_ms, idle_ms(inquiry, false)))
        finding_say(inquiry->finding, FINDING_CLEAR, "no input for %s",
                    word_duration(inquiry->sample->now_ms - terminals->input_ms).text);
}

static void judge_schedule(const struct inquiry *inquiry)
{
    const struct machine *machine = &inquiry->sample->machine;

    if (machine->is_scheduled)
        finding_say(inquiry->finding, FINDING_CLEAR, "%.200s", inquiry->settings->schedule);
    else
        finding_say(inquiry->finding, FINDING_BLOCKS, "the schedule allows no work until %s",
                    machine->opening.text);
}

static void judge_battery(const struct inquiry *inquiry)
{
    const enum power power = inquiry->sample->machine.power;

    if (is_off(inquiry, !inquiry->settings->run_on_battery, "run_on_battery"))
        return;
    finding_say(inquiry->finding, power == POWER_BATTERY ? FINDING_BLOCKS : FINDING_CLEAR, "%s",
                power == POWER_BATTERY ? "the machine is on battery power"
                : power == POWER_MAINS ? "on mains power"
                                       : "there is no battery");
}

static void judge_programs(const struct inquiry *inquiry)
{
    const char *program = inquiry->sample->machine.program;

    if (!inquiry->settings->pause_for_programs[0])
        finding_say(inquiry->finding, FINDING_OFF, "none is listed in pause_for_programs");
    else if (program[0])
        finding_say(inquiry->finding, FINDING_BLOCKS, "%s is running", program);
    else
        finding_say(inquiry->finding, FINDING_CLEAR, "not running: %.200s",
                    inquiry->settings->pause_for_programs);
    finding_settle(inquiry->finding, "a listed program was running",
                   1000 * inquiry->settings->settle_seconds, inquiry->sample->now_ms);
}

static void judge_load(const struct inquiry *inquiry)
{
    const int64_t most = inquiry->settings->max_others_cpu_percent;
    const int percent = inquiry->sample->machine.load.percent;

    if (is_off(inquiry, most < 100, "max_others_cpu_percent"))
        return;
    if (percent < 0)
        finding_say(inquiry->finding, FINDING_CLEAR, "not measured yet");
    else
        finding_say(inquiry->finding, percent > most ? FINDING_BLOCKS : FINDING_CLEAR,
                    "other programs are using %d%% of the CPU, and the limit is %" PRId64 "%%",
                    percent, most);
    finding_settle(inquiry->finding, "other programs were using the CPU",
                   1000 * inquiry->settings->settle_seconds, inquiry->sample->now_ms);
}

static void judge_disk(const struct inquiry *inquiry)
{
    const struct machine *machine = &inquiry->sample->machine;
    const int64_t least_bytes = inquiry->settings->disk_free_megabytes * MIB;

    if (!inquiry->sample->is_dormant &&
        inquiry->sample->now_ms - machine->looked_ms > MACHINE_STALE_MS)
        finding_say(inquiry->finding, FINDING_BLOCKS,
                    "the disk, /proc or /sys has not answered for %s",
                    word_duration(inquiry->sample->now_ms - machine->looked_ms).text);
    else if (machine->disk_free_bytes < 0)
        finding_say(inquiry->finding, FINDING_CLEAR, "its free space is unknown");
    else if (machine->disk_free_bytes >= least_bytes)
        finding_say(inquiry->finding, FINDING_CLEAR, "%s free",
                    word_bytes(machine->disk_free_bytes).text);
    else
        finding_say(inquiry->finding, FINDING_BLOCKS,
                    "the disk is full: %s is free, and disk_free_megabytes asks for %s",
                    word_bytes(machine->disk_free_bytes).text, word_bytes(least_bytes).text);
    inquiry->finding->needs_fixing = inquiry->finding->state == FINDING_BLOCKS;
}

void host_policy_judge(struct finding findings[HOST_SOURCES], const struct agent_settings *settings,
                       const struct host_sample *sample)
{
    static const struct {
        const char *name;
        void (*judge)(const struct inquiry *inquiry);
    } sources[HOST_SOURCES] = {
        {"desktop", judge_desktop},   {"logins", judge_logins},   {"terminals", judge_terminals},
        {"schedule", judge_schedule}, {"battery", judge_battery}, {"programs", judge_programs},
        {"cpu_load", judge_load},     {"disk", judge_disk},
    };

    for (int i = 0; i < HOST_SOURCES; i++) {
        findings[i].source = sources[i].name;
        if (sample->is_always && i != SOURCE_DISK)
            finding_say(&findings[i], FINDING_OFF, "turned off by --always");
        else
            sources[i].judge(&(struct inquiry){&findings[i], settings, sample});
    }
}

bool host_policy_sees_desktop(const struct host_sample *sample)
{
    for (int i = 0; i < sample->logind.login_count; i++)
        if (has_desktop(sample, &sample->logind.logins[i]))
            return true;
    return sample->desktops.count > 0 ||
           (!sample->logind.is_reachable && sample->machine.has_desktop);
}
