#include "server/schedule/standing.h"

#include <math.h>

#include "server/schedule/match.h"

/* Makes the lowest odds of an audit certain. */
#define GREATEST_SUSPICION 4900
/* What an account has passed up counts for about this many of its later reports. */
#define PASSED_UP_SPAN 64.0
/* Beside twice its allowance, which an agent that is restarted hands back whole. */
#define FREE_DROPS 64
#define FAULTS_TO_PROBATION 4
#define PROBATION_REPORTS 10
#define FIRST_REST_MS INT64_C(60000)
#define FIRST_REST_IF_CAUGHT_MS INT64_C(3600000)
#define LONGEST_REST_MS INT64_C(86400000)

/* Doubles each time that the device has been caught. */
static int64_t after_catches(const struct record *record, int64_t count)
{
    return count << LESSER(record->caught_count, 6);
}

enum standing standing_of(const struct record *record)
{
    if (record->probation_left)
        return STANDING_NEW;
    if (record->is_referee)
        return STANDING_REFEREE;
    if (record->account.confirmed_count < ESTABLISHED_REPORTS)
        return STANDING_NEW;
    return record->streak >= after_catches(record, PROVEN_REPORTS) ? STANDING_PROVEN
                                                                   : STANDING_ESTABLISHED;
}

int standing_suspicion(const struct record *record)
{
    return standing_is_doubted(record)
               ? GREATEST_SUSPICION
               : (int)fmin(100 * record->account.passed_up, GREATEST_SUSPICION);
}

bool standing_is_doubted(const struct record *record)
{
    return (record->probation_left && record->caught_count) ||
           (record->account.is_caught && !record->is_referee);
}

int standing_allowance(const struct record *record)
{
    return record->probation_left ? 1 : record->allowance;
}

static void add(int64_t *count, int64_t more)
{
    *count = GREATER(*count + more, 0);
}

static void learn_good(struct record *record, const struct conduct *conduct)
{
    const int agreed = GREATER(conduct->agreed_count, 0);

    add(&record->agreed_count, conduct->agreed_count);
    add(&record->account.agreed_count, conduct->agreed_count);
    add(&record->credit, conduct->credit);
    add(&record->account.credit, conduct->credit);
    add(&record->streak, conduct->confirmed_count);
    add(&record->account.confirmed_count, conduct->confirmed_count);
    record->account.is_caught &= record->account.confirmed_count < ESTABLISHED_REPORTS;
    if (!agreed)
        return;
    add(&record->dropped_count, -agreed);
    add(&record->probation_left,
        record->caught_count ? -GREATER(conduct->confirmed_count, 0) : -agreed);
    record->fault_count = 0;
    record->account.passed_up *= pow(1 - 1 / PASSED_UP_SPAN, agreed);
}

/* Says whether it has dropped more than its work excuses. */
static bool learn_drops(struct record *record, const struct conduct *conduct)
{
    const int64_t excused = FREE_DROPS + 2 * record->allowance;

    record->account.passed_up =
        fmin(record->account.passed_up +
                 (conduct->dropped_count + conduct->errored_count) / PASSED_UP_SPAN,
             GREATEST_SUSPICION / 100.0);
    if (!conduct->dropped_count)
        return false;
    record->dropped_count = LESSER(record->dropped_count + conduct->dropped_count, excused);
    return record->dropped_count == excused;
}

/* It has no rest the first time; then `first_ms`, and four times as long each time. */
static void put_on_probation(struct record *record, int64_t times, int64_t first_ms,
                             int64_t now_clock)
{
    const int64_t rest_ms =
        times < 2 ? 0 : LESSER(first_ms << 2 * LESSER(times - 2, 8), LONGEST_REST_MS);

    record->probation_left = after_catches(record, PROBATION_REPORTS);
    record->rest_clock = GREATER(record->rest_clock, now_clock + rest_ms);
}

bool standing_is_caught_anew(const struct record *record, const struct conduct *conduct)
{
    return conduct->caught_task > record->first_stamp;
}

void standing_learn(struct record *record, const struct conduct *conduct, int64_t now_clock)
{
    const bool was_wrong = conduct->has_faulted || conduct->caught_task;

    learn_good(record, conduct);
    const bool is_shopping = learn_drops(record, conduct);
    record->allowance = match_allowance(record->allowance, GREATER(conduct->agreed_count, 0),
                                        conduct->has_lapsed || was_wrong);
    if (was_wrong || conduct->is_in_doubt)
        record->streak = 0;
    if (standing_is_caught_anew(record, conduct)) {
        record->caught_count++;
        record->account.confirmed_count = 0;
        record->account.is_caught = true;
        put_on_probation(record, record->caught_count, FIRST_REST_IF_CAUGHT_MS, now_clock);
    }
    /* The tasks that it held when its rest began are no new offence. */
    if ((!conduct->has_faulted && !is_shopping) || now_clock < record->rest_clock)
        return;
    record->fault_count = GREATER(record->fault_count + 1, is_shopping ? FAULTS_TO_PROBATION : 0);
    if (record->fault_count >= FAULTS_TO_PROBATION)
        put_on_probation(record, record->fault_count - FAULTS_TO_PROBATION + 1, FIRST_REST_MS,
                         now_clock);
}

void standing_pardon(struct record *record)
{
    record->dropped_count = record->fault_count = record->caught_count = 0;
    record->probation_left = record->rest_clock = 0;
    record->account.is_caught = false;
}
