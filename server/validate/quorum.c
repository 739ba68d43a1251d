#include "server/validate/quorum.h"

#define SPARE_REPORTS 3

/* A set of tasks, by their places in the ballot. */
typedef uint32_t task_set;

int quorum_most_reports(int quorum)
{
    return quorum + SPARE_REPORTS;
}

bool quorum_independent(enum independence independence, const struct origin *a,
                        const struct origin *b)
{
    return a->account_id != b->account_id &&
           (independence == INDEPENDENCE_ACCOUNT || !text_equal(a->network, b->network));
}

bool quorum_is_overdue(const struct task_row *task)
{
    return task->state == TASK_LEASED && task->is_late;
}

int quorum_overdue_count(const struct live_tasks *live)
{
    int count = 0;

    for (int i = 0; i < live->count; i++)
        count += quorum_is_overdue(&live->tasks[i].row);
    return count;
}

bool quorum_admits(enum independence independence, const struct live_tasks *live,
                   const struct origin *origin)
{
    for (int i = 0; i < live->count; i++)
        if (!quorum_is_overdue(&live->tasks[i].row) &&
            !quorum_independent(independence, &live->tasks[i].row.origin, origin))
            return false;
    return true;
}

bool quorum_is_outrun(enum independence independence, const struct live_tasks *live,
                      const struct task_row *task)
{
    for (int i = 0; i < live->count; i++)
        if (live->tasks[i].row.state != TASK_LEASED &&
            !quorum_independent(independence, &live->tasks[i].row.origin, &task->origin))
            return true;
    return false;
}

static task_set tasks_in(const struct ballot *ballot, enum task_state state)
{
    task_set set = 0;

    for (int i = 0; i < ballot->live->count; i++)
        set |= (task_set)(ballot->live->tasks[i].row.state == state) << i;
    return set;
}

/* The largest set of candidates that are independent and may agree, each with each. A tolerance
 * does not carry over: that a agrees with b, and b with c, says nothing of a and c. */
static task_set largest_accord(const struct ballot *ballot, task_set candidates)
{
    const struct live_task *tasks = ballot->live->tasks;
    task_set best = 0;

    for (int first = 0; __builtin_popcount(candidates >> first) > __builtin_popcount(best);
         first++) {
        task_set with_first = 0;

        if (!(candidates >> first & 1))
            continue;
        for (int i = first + 1; i < ballot->live->count; i++)
            if (candidates >> i & 1 && ballot->agreement[first][i] != AGREEMENT_NO &&
                quorum_independent(ballot->independence, &tasks[first].row.origin,
                                   &tasks[i].row.origin))
                with_first |= 1U << i;
        const task_set accord = 1U << first | largest_accord(ballot, with_first);
        if (__builtin_popcount(accord) > __builtin_popcount(best))
            best = accord;
    }
    return best;
}

static bool any_pending(const struct ballot *ballot)
{
    for (int i = 0; i < ballot->live->count; i++)
        for (int k = 0; k < i; k++)
            if (ballot->agreement[i][k] == AGREEMENT_PENDING)
                return true;
    return false;
}

static int most_established(const struct ballot *ballot, task_set set)
{
    int best = __builtin_ctz(set);

    for (int i = best + 1; i < ballot->live->count; i++)
        if (set >> i & 1 && ballot->live->tasks[i].standing > ballot->live->tasks[best].standing)
            best = i;
    return best;
}

struct verdict quorum_decide(const struct ballot *ballot)
{
    const task_set reported = tasks_in(ballot, TASK_REPORTED),
                   accord = largest_accord(ballot, reported);
    const int errors = __builtin_popcount(tasks_in(ballot, TASK_ERRORED));
    const int overdue = quorum_overdue_count(ballot->live);
    const int leased = __builtin_popcount(tasks_in(ballot, TASK_LEASED)) - overdue;
    const int missing = ballot->quorum - __builtin_popcount(accord);
    const int room = quorum_most_reports(ballot->quorum) - __builtin_popcount(reported) - errors;
    const struct verdict open = {FATE_OPEN, GREATER(LESSER(missing, room) - leased, 0), 0};

    /* Pending comparisons count as agreeing for `wanted`, but decide nothing. */
    if (any_pending(ballot))
        return open;
    if (missing <= 0)
        return (struct verdict){FATE_VALID, 0, most_established(ballot, accord)};
    /* The scheduler keeps no two reports or errors that are not independent. A duplicate's error
     * alone must not end a task that is merely slow. */
    if (errors >= ballot->quorum + (overdue > 0))
        return (struct verdict){.fate = FATE_ERRORED};
    return missing > room ? (struct verdict){.fate = FATE_DISAGREED} : open;
}
