/* What a unit's tasks decide. */
#include <string.h>

#include "server/validate/quorum.h"
#include "tests/unit/support.h"

/* Each character is a task from another account: L is leased, E errored, and a digit has reported
 * that value. Values agree if they differ by one at most. */
static struct verdict decide(int quorum, const char *tasks,
                             void (*adjust)(struct ballot *ballot, struct live_tasks *live))
{
    struct live_tasks live = {.count = (int)strlen(tasks)};
    struct ballot ballot = {quorum, INDEPENDENCE_ACCOUNT, .live = &live};

    for (int i = 0; i < live.count; i++) {
        live.tasks[i].row.origin.account_id = i + 1;
        live.tasks[i].row.state = tasks[i] == 'L'   ? TASK_LEASED
                                  : tasks[i] == 'E' ? TASK_ERRORED
                                                    : TASK_REPORTED;
        for (int k = 0; k < live.count; k++)
            ballot.agreement[i][k] =
                tasks[i] - tasks[k] <= 1 && tasks[k] - tasks[i] <= 1 ? AGREEMENT_YES : AGREEMENT_NO;
    }
    if (adjust)
        adjust(&ballot, &live);
    return quorum_decide(&ballot);
}

static void a_unit_wants_just_enough_tasks(void **state)
{
    static const struct {
        const char *tasks;
        int quorum;
        enum fate fate;
        int wanted;
    } cases[] = {
        {"", 2, FATE_OPEN, 2},
        {"L", 2, FATE_OPEN, 1},
        {"1L", 2, FATE_OPEN, 0},
        {"11", 2, FATE_VALID, 0},
        {"15", 2, FATE_OPEN, 1},
        {"15L", 2, FATE_OPEN, 0},
        {"151", 2, FATE_VALID, 0},
        {"1357", 2, FATE_OPEN, 1},
        {"13579", 2, FATE_OPEN, 0},
        {"E", 2, FATE_OPEN, 2},
        {"E1E", 2, FATE_ERRORED, 0},
        {"E11", 2, FATE_VALID, 0},
        {"1", 1, FATE_VALID, 0},
        {"E", 1, FATE_ERRORED, 0},
        /* 1 agrees with 2, and 2 with 3, but that is not three that agree. */
        {"123", 3, FATE_OPEN, 1},
        {"1232", 3, FATE_VALID, 0},
    };

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct verdict verdict = decide(cases[i].quorum, cases[i].tasks, NULL);

        assert_int_equal(verdict.fate, cases[i].fate);
        assert_int_equal(verdict.wanted, cases[i].wanted);
    }
}

static void share_an_account(struct ballot *ballot, struct live_tasks *live)
{
    (void)ballot;
    live->tasks[1].row.origin = live->tasks[0].row.origin;
}

static void count_networks(struct ballot *ballot, struct live_tasks *live)
{
    (void)live;
    ballot->independence = INDEPENDENCE_NETWORK;
}

static void agreement_within_an_account_or_network_is_no_quorum(void **state)
{
    (void)state;
    assert_int_equal(decide(2, "11", share_an_account).wanted, 1);
    assert_int_equal(decide(2, "11", count_networks).wanted, 1);
}

static void leave_pending(struct ballot *ballot, struct live_tasks *live)
{
    (void)live;
    ballot->agreement[0][1] = ballot->agreement[1][0] = AGREEMENT_PENDING;
}

static void a_pending_comparison_decides_nothing_and_costs_no_task(void **state)
{
    (void)state;
    assert_int_equal(decide(2, "11", leave_pending).fate, FATE_OPEN);
    assert_int_equal(decide(2, "11", leave_pending).wanted, 0);
}

static void establish_the_later(struct ballot *ballot, struct live_tasks *live)
{
    (void)ballot;
    live->tasks[1].seniority = 900;
    live->tasks[2].seniority = 5;
}

static void the_result_is_the_most_established_of_those_that_agree(void **state)
{
    (void)state;
    assert_int_equal(decide(2, "172", NULL).result, 0);
    assert_int_equal(decide(2, "172", establish_the_later).result, 2);
}

/* As `decide`, with a character of `ranks` for each task: . is new, e established, w a witness and
 * r a referee. After those, + means that another witness could be had, and ! an audit. */
static const char *ranks;

static void apply_ranks(struct ballot *ballot, struct live_tasks *live)
{
    for (int i = 0; i < live->count; i++) {
        live->tasks[i].row.standing = ranks[i] == '.'   ? STANDING_NEW
                                      : ranks[i] == 'r' ? STANDING_REFEREE
                                                        : STANDING_ESTABLISHED;
        live->tasks[i].row.is_summoned = ranks[i] == 'w';
    }
    ballot->has_witness = strchr(ranks, '+');
    ballot->is_audited = strchr(ranks, '!');
}

struct ruling {
    int quorum;
    const char *tasks, *ranks, *outcome;
};

static void check_rulings(const struct ruling *rulings)
{
    for (const struct ruling *ruling = rulings; ruling->tasks; ruling++) {
        ranks = ruling->ranks;
        const struct verdict verdict = decide(ruling->quorum, ruling->tasks, apply_ranks);
        const struct word outcome =
            verdict.fate == FATE_VALID
                ? word_printf("%c%s", ruling->tasks[verdict.result],
                              verdict.dissent && verdict.convicts ? " convicts" : "")
            : verdict.fate != FATE_OPEN ? word_printf("fails")
            : verdict.wants_witness     ? word_printf("witness")
            : verdict.wanted            ? word_printf("anyone")
                                        : word_printf(verdict.is_stuck ? "stuck" : "waits");

        if (!text_equal(outcome.text, ruling->outcome))
            fail_msg("%s as %s: %s, not %s", ruling->tasks, ranks, outcome.text, ruling->outcome);
    }
}

static void new_accounts_cannot_outvote_an_established_one(void **state)
{
    (void)state;
    check_rulings((const struct ruling[]){{2, "155", "e..", "anyone"},
                                          {2, "15555", "e....", "stuck"},
                                          {2, "15555", "e....+", "witness"},
                                          {2, "155551", "e....w+", "1 convicts"},
                                          {2, "15551", "e....", "1"},
                                          {2, "155", "ee.", "stuck"},
                                          {2, "1EE", "e..", "anyone"},
                                          {2, "EE", "..+", "witness"},
                                          {2, "EEE", "..w+", "fails"},
                                          {1, "E", "e+", "witness"},
                                          {2, "EE", "ee+", "witness"},
                                          {2, "EE1", "eew+", "witness"},
                                          {0}});
}

static void catching_or_failing_takes_two_established_accounts_or_a_referee(void **state)
{
    (void)state;
    check_rulings((const struct ruling[]){{2, "151", "...", "1"},
                                          {2, "151", "e..", "1"},
                                          {2, "151", "eee", "1 convicts"},
                                          {2, "15", "er", "5 convicts"},
                                          {2, "1115", "eeer", "5 convicts"},
                                          {2, "13579", "e....", "stuck"},
                                          {2, "13579", "e...e", "fails"},
                                          {3, "13579", "eeeee", "fails"},
                                          {2, "13579", "eewww+", "witness"},
                                          {3, "113579", "ee....", "stuck"},
                                          {0}});
}

static void where_there_are_witnesses_two_liars_cannot_frame_a_third(void **state)
{
    (void)state;
    check_rulings((const struct ruling[]){{2, "55", "ee+!", "witness"},
                                          {2, "55", "ee!", "5"},
                                          {2, "55L", "eew+!", "waits"},
                                          {2, "555", "eew+!", "5"},
                                          {2, "551", "eew+!", "witness"},
                                          {2, "5511", "eeww+!", "witness"},
                                          {2, "55111", "eewww+!", "1 convicts"},
                                          {2, "155", "eew+", "witness"},
                                          {2, "15511", "eewww+", "witness"},
                                          {2, "155111", "eewwww+", "1 convicts"},
                                          {0}});
}

RUN_TESTS(cmocka_unit_test(a_unit_wants_just_enough_tasks),
          cmocka_unit_test(agreement_within_an_account_or_network_is_no_quorum),
          cmocka_unit_test(a_pending_comparison_decides_nothing_and_costs_no_task),
          cmocka_unit_test(the_result_is_the_most_established_of_those_that_agree),
          cmocka_unit_test(new_accounts_cannot_outvote_an_established_one),
          cmocka_unit_test(catching_or_failing_takes_two_established_accounts_or_a_referee),
          cmocka_unit_test(where_there_are_witnesses_two_liars_cannot_frame_a_third))
