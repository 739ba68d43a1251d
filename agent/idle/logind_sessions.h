/* logind's sessions as last read, so that only those that change are asked about again. No I/O. */
#pragma once

#include <systemd/sd-bus.h>

#include "agent/idle/logind.h"

#define LOGIND_SESSION_PATHS "/org/freedesktop/login1/session"

struct logind_session {
    struct login login;
    bool is_person, is_interactive;
    bool is_stale; /* its properties are to be read */
};

/* Start from {0}; the holder frees `all`. */
struct logind_sessions {
    struct logind_session *all; /* in order of id */
    size_t count;
};

/* Takes the reply to ListSessions. New sessions are stale. */
bool logind_sessions_take_list(struct logind_sessions *sessions, sd_bus_message *reply,
                               struct error *err);
/* Takes the reply to GetAll. `has_arrived` says that a person has just come to this session. */
bool logind_sessions_take_properties(struct logind_session *session, sd_bus_message *reply,
                                     bool *has_arrived, struct error *err);
/* Marks as stale the session with this object path, or all of them for NULL. */
void logind_sessions_doubt(struct logind_sessions *sessions, const char *path);
/* Fills in the view's logins. */
void logind_sessions_show(const struct logind_sessions *sessions, struct logind_view *view);
