#include "agent/idle/desktops.h"

/* So that one user cannot crowd out another's reporter. */
#define MOST_FOR_A_USER 8

bool desktop_is_silent(const struct desktop *desktop, int64_t now_ms)
{
    return now_ms - desktop->heard_ms > DESKTOP_SILENCE_MS;
}

static void forget(struct desktops *desktops, struct desktop *desktop)
{
    *desktop = desktops->list[--desktops->count];
}

/* A user's new reporter takes the place of their silent ones, which are of desktops that crashed.
 */
static struct desktop *add(struct desktops *desktops, uid_t uid, int64_t now_ms)
{
    int held = 0;

    for (int i = desktops->count; i-- > 0;) {
        if (desktops->list[i].uid == uid && desktop_is_silent(&desktops->list[i], now_ms))
            forget(desktops, &desktops->list[i]);
        else
            held += desktops->list[i].uid == uid;
    }
    if (held == MOST_FOR_A_USER || desktops->count == DESKTOPS_MOST)
        return NULL;
    desktops->list[desktops->count] = (struct desktop){uid, .is_active = true};
    return &desktops->list[desktops->count++];
}

bool desktops_hear(struct desktops *desktops, uid_t uid, pid_t pid, const char *name,
                   const char *source, const char *state, int64_t now_ms, struct error *err)
{
    const bool is_active = text_equal(state, "active"), has_ended = text_equal(state, "ended");
    struct desktop *desktop = NULL;
    char shown[NAME_BYTES];

    if (!is_active && !has_ended && !text_equal(state, "idle"))
        return error_set(err, ERR_INVALID, "a desktop's state is active, idle or ended");
    text_copy_printable(shown, sizeof shown, name);
    for (int i = 0; i < desktops->count; i++)
        if (desktops->list[i].uid == uid && text_equal(desktops->list[i].name, shown))
            desktop = &desktops->list[i];
    if (has_ended && desktop)
        forget(desktops, desktop);
    if (has_ended)
        return true;
    if (!desktop && !(desktop = add(desktops, uid, now_ms)))
        return error_set(err, ERR_TOO_LARGE, "the agent follows at most %d desktops, %d for a user",
                         DESKTOPS_MOST, MOST_FOR_A_USER);
    /* Nothing is known of the time before a first report, or of a silence. */
    if (is_active || desktop->is_active || desktop_is_silent(desktop, now_ms))
        desktop->input_ms = is_active ? now_ms : now_ms - DESKTOP_IDLE_AFTER_MS;
    text_copy_printable(desktop->name, sizeof desktop->name, shown);
    text_copy_printable(desktop->source, sizeof desktop->source, source);
    desktop->pid = pid;
    desktop->is_active = is_active;
    desktop->heard_ms = now_ms;
    return true;
}

static bool is_logged_in(const struct logind_view *logind, uid_t uid)
{
    for (int i = 0; i < logind->login_count; i++)
        if (logind->logins[i].uid == uid)
            return true;
    return false;
}

void desktops_prune(struct desktops *desktops, const struct logind_view *logind, int64_t now_ms)
{
    for (int i = desktops->count; logind->is_reachable && i-- > 0;)
        if (desktop_is_silent(&desktops->list[i], now_ms) &&
            !is_logged_in(logind, desktops->list[i].uid))
            forget(desktops, &desktops->list[i]);
}

void desktops_forget_silent(struct desktops *desktops, int64_t now_ms)
{
    for (int i = desktops->count; i-- > 0;)
        if (desktop_is_silent(&desktops->list[i], now_ms))
            forget(desktops, &desktops->list[i]);
}

void desktop_fall_silent(struct desktop *desktop, int64_t now_ms)
{
    desktop->heard_ms = LESSER(desktop->heard_ms, now_ms - DESKTOP_SILENCE_MS - 1);
    desktop->pid = 0;
}
