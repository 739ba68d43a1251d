/* The scripted hosts of support_schedule.h, as a fleet with a past. */
#pragma once

#include "tests/unit/support_schedule.h"

/* Makes the first `host_count` hosts' accounts established, or their devices proven too. They have
 * just asked for work. */
void establish(struct fixture *f, int host_count);
void prove(struct fixture *f, int host_count);
/* Each of the first `host_count` reports a task and takes one, and then a little time passes. Says
 * whether any of them had anything to do. */
bool take_turns(struct fixture *f, int host_count);
void work_together(struct fixture *f, int host_count);
/* Leases one task and reports it. */
void run_one(struct fixture *f, struct host *host);
struct record record_of(const struct fixture *f, const struct host *host);
/* How many valid units have a result other than an honest host's. */
int64_t wrong_results(const struct fixture *f);
/* Why the batch called b waits, as "reason: detail". It lasts until the next call. */
const char *why_it_waits(const struct fixture *f);

#define assert_says(text, part)                                                                    \
    do {                                                                                           \
        const char *said = (text);                                                                 \
        if (!strstr(said, part))                                                                   \
            fail_msg("\"%s\" does not say \"%s\"", said, part);                                    \
    } while (0)
