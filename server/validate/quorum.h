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

/* A set of tasks, by their places in the ballot. */
typedef uint32_t task_set;

/* A witness is an established device that the server chooses, so that no host can arrange to check
 * its friends. */
struct ballot {
    int quorum;
    enum independence independence;
    const struct live_tasks *live;
    bool is_audited;                                             /* it takes a witness's word too */
    bool has_witness;                                            /* one more could be had */
    uint8_t agreement[UNIT_MAX_LIVE_TASKS][UNIT_MAX_LIVE_TASKS]; /* between reported tasks */
};

enum fate {
    FATE_OPEN,
    FATE_VALID,
    FATE_ERRORED,   /* a quorum of hosts say that it cannot be run */
    FATE_DISAGREED, /* it has had as many reports as allowed, and established ones differ */
};

struct verdict {
    enum fate fate;
    int wanted;         /* open: how many more tasks to lease, to any hosts */
    bool wants_witness; /* open */
    bool is_stuck;      /* open: a change in some host's standing might decide it */
    int result;         /* valid: the task whose outputs are the result */
    task_set accord;    /* the reports that weigh most, and agree each with each */
    task_set dissent;   /* those that agree with none of them */
    bool convicts;      /* the accord has two established accounts, or a referee */
    bool is_scattered;  /* established reports give three answers or more */
};

struct verdict quorum_decide(const struct ballot *ballot);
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
