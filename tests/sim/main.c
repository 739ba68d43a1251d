/* Runs scenarios, and prints `name value unit` lines for each. It fails if one misses its target.
 */
#include <inttypes.h>
#include <stdio.h>

#include "common/value.h"
#include "tests/sim/run.h"

#define USUAL_COUNT 3
#define FULL_HOSTS 1000
#define FULL_UNITS 1000000

static const struct scenario scenarios[] = {
    /* name, adaptive, flaky, gang, plot, honest tasks, units in a batch, targets */
    {"quorum", false, 0.05, 0.02, PLOT_TURN, 100, 0, 0, 2.08},
    {"adaptive", true, 0.05, 0.02, PLOT_TURN, 100, 0, 10, 1.10},
    {"pairs", false, 0, 0.02, PLOT_PAIRS, 0, 0, 10, -1},
    {"pairs-small-batches", false, 0, 0.02, PLOT_PAIRS, 0, 250, -1, -1},
    {"quorum-10", false, 0.05, 0.1, PLOT_TURN, 100, 0, -1, -1},
    {"quorum-30", false, 0.05, 0.3, PLOT_TURN, 100, 0, -1, -1},
    {"adaptive-10", true, 0.05, 0.1, PLOT_TURN, 100, 0, -1, -1},
    {"adaptive-30", true, 0.05, 0.3, PLOT_TURN, 100, 0, -1, -1},
    {"pairs-10", false, 0, 0.1, PLOT_PAIRS, 0, 0, -1, -1},
    {"pairs-30", false, 0, 0.3, PLOT_PAIRS, 0, 0, -1, -1},
    {"quorum-once", false, 0, 0.02, PLOT_ONCE, 100, 0, -1, -1},
    {"adaptive-once", true, 0, 0.02, PLOT_ONCE, 100, 0, -1, -1},
    {"honest", false, 0, 0, PLOT_TURN, 0, 0, 0, -1},
};

static void print_findings(const struct findings *findings, struct size size)
{
    const struct reckoning *reckoning = &findings->reckoning;

    printf("wrong_results %" PRId64 " results\n", reckoning->wrong_count);
    printf("tasks_per_unit %.4f tasks\n", (double)reckoning->task_count / (double)size.units);
    printf("units_without_result %" PRId64 " units\n", size.units - reckoning->valid_count);
    printf("lies_told %" PRId64 " reports\n", findings->lie_count);
    printf("witnesses %" PRId64 " tasks\n", reckoning->summoned_count);
    printf("catches %" PRId64 " times\n", findings->caught_count);
    printf("honest_caught %" PRId64 " hosts\n", findings->honest_caught_count);
    printf("withdrawn %" PRId64 " results\n", findings->withdrawn_count);
    printf("held %" PRId64 " times\n", findings->hold_count);
    printf("duration %.1f hours\n", (double)findings->duration_ms / 3600000);
}

/* The targets are for the full size: a smaller fleet spends more of its work on proving itself. */
static bool run(const struct scenario *scenario, struct size size)
{
    printf("# %s, seed %" PRIu64 "\n", scenario->name, size.seed);
    fflush(stdout);
    const struct findings findings = run_scenario(scenario, size);
    const struct reckoning *reckoning = &findings.reckoning;
    const bool is_missed =
        size.hosts == FULL_HOSTS && size.units == FULL_UNITS && scenario->most_wrong >= 0 &&
        (reckoning->valid_count < size.units || reckoning->wrong_count > scenario->most_wrong ||
         (scenario->most_tasks_per_unit > 0 &&
          (double)reckoning->task_count > scenario->most_tasks_per_unit * (double)size.units));

    print_findings(&findings, size);
    if (is_missed)
        fprintf(stderr, "%s missed its target\n", scenario->name);
    return !is_missed;
}

static int print_usage(const char *problem)
{
    fprintf(stderr,
            "%s\nusage: sim [--seed N] [--hosts N] [--units N] [SCENARIO]...\n"
            "The first %d scenarios run unless others are named:\n",
            problem, USUAL_COUNT);
    for (size_t i = 0; i < COUNT_OF(scenarios); i++)
        fprintf(stderr, "  %s\n", scenarios[i].name);
    return 2;
}

struct choices {
    int64_t seed, hosts, units;
    const struct scenario *chosen[COUNT_OF(scenarios)];
    size_t chosen_count;
};

static bool read_argument(char **argv, int *at, struct choices *choices, struct error *err)
{
    const char *word = argv[*at], *next = argv[*at + 1] ? argv[*at + 1] : "";

    for (size_t i = 0; i < COUNT_OF(scenarios); i++)
        if (text_equal(word, scenarios[i].name) && choices->chosen_count < COUNT_OF(scenarios))
            return (choices->chosen[choices->chosen_count++] = &scenarios[i]);
    ++*at;
    if (text_equal(word, "--seed"))
        return value_parse_between(word, next, 0, INT64_MAX, &choices->seed, err);
    if (text_equal(word, "--hosts"))
        return value_parse_between(word, next, 2, 100000, &choices->hosts, err);
    if (text_equal(word, "--units"))
        return value_parse_between(word, next, 1, 10000000, &choices->units, err);
    return error_set(err, ERR_USAGE, "\"%.60s\" is not a flag or a scenario", word);
}

int main(int argc, char **argv)
{
    struct choices choices = {1, FULL_HOSTS, .units = FULL_UNITS};
    struct error err;
    bool ok = true;

    base_start();
    for (int at = 1; at < argc; at++)
        if (!read_argument(argv, &at, &choices, &err))
            return print_usage(err.message);
    const struct size size = {(int)choices.hosts, choices.units, (uint64_t)choices.seed};

    for (size_t i = 0; i < (choices.chosen_count ? choices.chosen_count : USUAL_COUNT); i++)
        ok = run(choices.chosen_count ? choices.chosen[i] : &scenarios[i], size) && ok;
    return !ok;
}
