/* What each desktop's lull-idle has reported. This does no I/O. Start from {0}. */
#pragma once

#include <sys/types.h>

#include "agent/idle/logind.h"

#define DESKTOPS_MOST 64
/* A reporter repeats itself every 5 s. */
#define DESKTOP_SILENCE_MS 15000
/* It says "idle" this long after the last input. */
#define DESKTOP_IDLE_AFTER_MS 2000

struct desktop {
    uid_t uid;
    pid_t pid; /* of its reporter; 0 if unknown */
    char name[NAME_BYTES], source[16];
    bool is_active;
    int64_t heard_ms, input_ms;
};

struct desktops {
    struct desktop list[DESKTOPS_MOST];
    int count;
};

/* `state` is "active", "idle" or "ended". */
bool desktops_hear(struct desktops *desktops, uid_t uid, pid_t pid, const char *name,
                   const char *source, const char *state, int64_t now_ms, struct error *err);
/* Forgets silent reporters whose users have logged out. */
void desktops_prune(struct desktops *desktops, const struct logind_view *logind, int64_t now_ms);
/* At the owner's word, forgets all silent reporters. */
void desktops_forget_silent(struct desktops *desktops, int64_t now_ms);
/* For a reporter that is known to have died. */
void desktop_fall_silent(struct desktop *desktop, int64_t now_ms);
bool desktop_is_silent(const struct desktop *desktop, int64_t now_ms);
