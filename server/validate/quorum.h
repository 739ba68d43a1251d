/* Decides a unit's fate from its tasks. It does no I/O. */
#pragma once

#include "db/tasks.h"

enum independence {
    INDEPENDENCE_ACCOUNT,
    INDEPENDENCE_NETWORK, /* other accounts, and other networks too */
};

enum agreement {
    AGREEMENT_NO,
    AGREEMENT_YES,
    AGREEMENT_PENDING,
};

struct ballot {
    int quorum;
    enum independence independence;
    const struct live_tasks *live;
    enum agreement agreement[UNIT_MAX_LIVE_TASKS][UNIT_MAX_LIVE_TASKS]; /* between reported tasks */
};

enum fate {
    FATE_OPEN,
    FATE_VALID,
    FATE_ERRORED,   /* a quorum of hosts say that it cannot be run */
    FATE_DISAGREED, /* there have been as many reports as allowed, and no quorum */
};

struct verdict {
    enum fate fate;
    int wanted; /* open: how many more tasks to lease */
    int result; /* valid: the task whose outputs are the result */
};

struct verdict quorum_decide(const struct ballot *ballot);
/* How many reports and errors a unit may have before it fails. */
int quorum_most_reports(int quorum);
bool quorum_independent(enum independence independence, const struct origin *a,
                        const struct origin *b);
/* Whether a task is leased and late. Then it counts for nothing until it is reported, and another
 * host of its own account may stand in for it. */
bool quorum_is_overdue(const struct task_row *task);
int quorum_overdue_count(const struct live_tasks *live);
/* Whether a leased task is of no use, since a host that is not independent of it has finished. */
bool quorum_is_outrun(enum independence independence, const struct live_tasks *live,
                      const struct task_row *task);
/* Whether a host is independent of all of a unit's live tasks that count. */
bool quorum_admits(enum independence independence, const struct live_tasks *live,
                   const struct origin *origin);
