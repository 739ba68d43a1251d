/* Who is logged in, and whether the machine is going to sleep, as logind tells on the system bus.
 * A thread of its own follows it, and connects again if the bus or logind goes or comes late. */
#pragma once

#include <sys/types.h>

#include "common/text.h"

#define LOGINS_MOST 64

/* A person's login: not a greeter, a service manager, a background job or one that is closing. */
struct login {
    uid_t uid;
    char user[NAME_BYTES], id[NAME_BYTES];
    bool is_graphical, is_remote;
    bool is_in_front; /* of its seat; one with no seat, as over SSH, always is */
    bool is_locked;
};

struct logind_view {
    bool is_reachable; /* if not, there are no logins and is_sleeping is false */
    bool is_sleeping;  /* from the announcement of sleep to that of waking */
    /* When a desktop or a login with a terminal last began or was unlocked while we watched, on
     * the monotonic clock, or INT64_MIN. */
    int64_t login_ms;
    struct login logins[LOGINS_MOST]; /* the graphical ones first */
    int login_count;
    char problem[200]; /* why logind is out of reach, or else why sleep cannot be delayed, or "" */
};

struct logind;

/* `on_change` runs on the new thread: within about a second, and then whenever the view changes. It
 * copies what it needs, and must not call logind_stop. Never returns NULL. */
struct logind *logind_start(void (*on_change)(void *context, const struct logind_view *view),
                            void *context);
/* Sleep that has been announced waits for this, or for logind's own limit. At other times it does
 * nothing. Any thread may call it, any number of times, and it does not block. */
void logind_allow_sleep(struct logind *logind);
/* Frees it. `on_change` is not called once this has returned. */
void logind_stop(struct logind *logind);
