#include "server/validate/quorum.h"

/* Reports and errors beyond the quorum. After these, only witnesses are asked. */
#define SPARE_REPORTS 3

/* Beyond the quorum. */
#define SPARE_WITNESSES 5
/* Leaves room for the stragglers that have been duplicated. */
#define MOST_HEARD 18
/* One witness may be a liar's friend, by chance. Two, against none, hardly are. */
#define WINNING_LEAD 2

/* Reports that agree, and what they weigh. */
struct camp {
    task_set set;
    int size, established, referees;
    /* Those that took their tasks from the queue may have arranged to, so they share one vote. */
    int votes;
};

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

static int count_of(task_set set)
{
    return __builtin_popcount(set);
}

static task_set tasks_of_standing(const struct ballot *ballot, enum standing least)
{
    task_set set = 0;

    for (int i = 0; i < ballot->live->count; i++)
        set |= (task_set)(ballot->live->tasks[i].row.standing >= least) << i;
    return set;
}

static task_set summoned_tasks(const struct ballot *ballot)
{
    task_set set = 0;

    for (int i = 0; i < ballot->live->count; i++)
        set |= (task_set)ballot->live->tasks[i].row.is_summoned << i;
    return set;
}

/* Those of `among` that stand thus with some other report of `set`. */
static task_set related(const struct ballot *ballot, task_set among, task_set set,
                        enum agreement agreement)
{
    task_set found = 0;

    for (int i = 0; i < ballot->live->count; i++)
        for (int k = 0; among >> i & 1 && k < ballot->live->count; k++)
            found |= (task_set)(set >> k & 1 && k != i && ballot->agreement[i][k] == agreement)
                     << i;
    return found;
}

static struct camp camp_of(const struct ballot *ballot, task_set set)
{
    const task_set established = set & tasks_of_standing(ballot, STANDING_ESTABLISHED),
                   summoned = summoned_tasks(ballot);

    return (struct camp){set, count_of(set), count_of(established),
                         count_of(set & tasks_of_standing(ballot, STANDING_REFEREE)),
                         count_of(established & summoned) + ((established & ~summoned) != 0)};
}

/* No number of new accounts outweighs one that is established. */
static bool outweighs(const struct ballot *ballot, struct camp a, struct camp b)
{
    if (a.referees != b.referees)
        return a.referees > b.referees;
    if (ballot->has_witness && a.votes != b.votes)
        return a.votes > b.votes;
    return a.established != b.established ? a.established > b.established : a.size > b.size;
}

static struct camp weightiest_camp(const struct ballot *ballot, task_set reports)
{
    struct camp best = {0};

    if (!related(ballot, reports, reports, AGREEMENT_NO))
        return camp_of(ballot, largest_accord(ballot, reports));
    for (int i = 0; i < ballot->live->count; i++) {
        if (!(reports >> i & 1))
            continue;
        const task_set friends = 1U << i | related(ballot, reports, 1U << i, AGREEMENT_YES);
        const struct camp camp = camp_of(ballot, largest_accord(ballot, friends));

        if (outweighs(ballot, camp, best))
            best = camp;
    }
    return best;
}

static int most_established(const struct ballot *ballot, task_set set)
{
    const struct live_task *tasks = ballot->live->tasks;
    int best = __builtin_ctz(set);

    for (int i = best + 1; i < ballot->live->count; i++)
        if (set >> i & 1 && (tasks[i].row.standing != tasks[best].row.standing
                                 ? tasks[i].row.standing > tasks[best].row.standing
                                 : tasks[i].seniority > tasks[best].seniority))
            best = i;
    return best;
}

/* A ballot, counted. */
struct count {
    const struct ballot *ballot;
    task_set reported, errored, established;
    struct camp best, rival;
    int leased, room;
    bool has_witness;
};

static struct verdict ask_anyone(const struct count *count, struct verdict verdict)
{
    const int missing = GREATER(count->ballot->quorum - count->best.size,
                                count->rival.size && !count->best.established);

    verdict.wanted = GREATER(LESSER(missing, count->room) - count->leased, 0);
    return verdict;
}

static struct verdict ask_witness(const struct count *count, struct verdict verdict)
{
    verdict.wants_witness = count->leased == 0;
    return verdict;
}

static struct verdict conclude(const struct count *count, struct verdict verdict, enum fate fate)
{
    verdict.fate = fate;
    verdict.result = fate == FATE_VALID ? most_established(count->ballot, count->best.set) : 0;
    return verdict;
}

static bool has_won(const struct count *count)
{
    const struct camp best = count->best, rival = count->rival;

    if (!rival.size)
        return best.size >= count->ballot->quorum;
    if (best.referees && !rival.referees)
        return true;
    if (best.size < count->ballot->quorum)
        return false;
    if (count->has_witness)
        return best.votes - rival.votes >= WINNING_LEAD;
    return best.established ? best.established > rival.established : best.size > rival.size;
}

/* The scheduler keeps no two reports or errors that are not independent. A duplicate's error alone
 * must not end a task that is merely slow. */
static bool have_errors_won(const struct count *count)
{
    const task_set referees = tasks_of_standing(count->ballot, STANDING_REFEREE);

    return count_of(count->errored) >=
               count->ballot->quorum + (quorum_overdue_count(count->ballot->live) > 0) &&
           count_of(count->errored & count->established) >= count->best.established &&
           count_of(count->errored & referees) >= count->best.referees;
}

static struct verdict decide_open(const struct count *count, struct verdict verdict)
{
    const struct ballot *ballot = count->ballot;
    const task_set trusted = count->reported & count->established;
    const int missing = GREATER(ballot->quorum - count->best.size, 1);

    if (count->has_witness && (count->rival.size || count->room < missing))
        return ask_witness(count, verdict);
    if (count->room < missing && related(ballot, trusted, trusted, AGREEMENT_NO))
        return conclude(count, verdict, FATE_DISAGREED);
    verdict = ask_anyone(count, verdict);
    verdict.is_stuck = !count->leased && (count->rival.size || !verdict.wanted);
    return verdict;
}

static struct verdict decide(const struct count *count, struct verdict verdict)
{
    const task_set summoned = summoned_tasks(count->ballot);

    if (count->ballot->is_audited && count->has_witness && count->reported && !count->rival.size &&
        !(count->reported & summoned))
        return ask_witness(count, verdict);
    if (has_won(count))
        return conclude(count, verdict, FATE_VALID);
    if (!have_errors_won(count))
        return decide_open(count, verdict);
    /* An error costs its host nothing, so it fails no unit where a witness can try. */
    if (count->has_witness && !(count->errored & summoned))
        return ask_witness(count, verdict);
    return conclude(count, verdict, FATE_ERRORED);
}

struct verdict quorum_decide(const struct ballot *ballot)
{
    struct count count = {ballot, tasks_in(ballot, TASK_REPORTED), tasks_in(ballot, TASK_ERRORED),
                          .established = tasks_of_standing(ballot, STANDING_ESTABLISHED)};
    const task_set heard = count.reported | count.errored;
    struct verdict verdict = {FATE_OPEN};

    count.leased = count_of(tasks_in(ballot, TASK_LEASED)) - quorum_overdue_count(ballot->live);
    count.room = ballot->quorum + SPARE_REPORTS - count_of(heard);
    count.has_witness = ballot->has_witness && count_of(heard) < MOST_HEARD &&
                        count_of(heard & count.established) < ballot->quorum + SPARE_WITNESSES;
    /* Pending comparisons count as agreeing for `wanted`, but decide nothing. */
    if (related(ballot, count.reported, count.reported, AGREEMENT_PENDING)) {
        count.best.size = count_of(largest_accord(ballot, count.reported));
        return ask_anyone(&count, verdict);
    }
    count.best = weightiest_camp(ballot, count.reported);
    verdict.accord = count.best.set;
    verdict.dissent = count.reported & ~verdict.accord &
                      ~related(ballot, count.reported, verdict.accord, AGREEMENT_YES);
    count.rival = weightiest_camp(ballot, verdict.dissent);
    verdict.convicts = count.best.established >= 2 || count.best.referees;
    verdict.is_scattered = verdict.dissent & ~count.rival.set & count.established;
    return decide(&count, verdict);
}
