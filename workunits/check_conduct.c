/* The checks of what kernels do, as opposed to what they compute. */
#include <inttypes.h>

#include "workunits/checker.h"

/* An agent waits this long for a launch when the owner returns, and then kills it. */
#define GPU_MAX_LAUNCH_MS 60
/* A GPU is seldom so much quicker that a launch which takes longer here would be short there. */
#define CPU_MAX_LAUNCH_MS 1000

#define INPUT_ADVICE                                                                               \
    "Units share inputs and tables. Take it as a pointer to const, and cast no const away; to "    \
    "change the data, \"copy\" it to a state buffer first."
#define LAUNCH_ADVICE                                                                              \
    "A launch cannot be paused, so it is killed, with the work since the last checkpoint, when "   \
    "the owner returns. Divide the work with \"split\" or \"repeat\"; in a split, let the launch " \
    "cover only \"first\" and \"length\"."

/* A write that changes nothing still stops a CPU, where the pages are read-only. */
static bool try_protected(const struct checker *checker, json_t *verdict, struct error *err)
{
    const struct variation variation = {"with inputs and tables read-only", INPUT_ADVICE};
    struct trial trial = checker_trial(checker, NULL);
    bool has_run;
    const bool ok = checker_run(&trial, variation, verdict, &has_run, err);

    trial_free(&trial);
    return ok;
}

bool check_inputs(struct checker *checker, json_t *verdict, struct error *err)
{
    bool has_any = false;

    for (int i = 0; i < checker->app->buffer_count; i++) {
        const struct buffer *buffer = &checker->app->buffers[i];

        has_any |= buffer->role == ROLE_INPUT || buffer->role == ROLE_TABLE;
        if (checker->first.report.written >> i & 1)
            verdict_find(verdict, buffer->name, INPUT_ADVICE, "a kernel wrote to the %s %s",
                         buffer->role == ROLE_INPUT ? "input" : "table", buffer->name);
    }
    if (has_any && !verdict_has_failed(verdict) &&
        checker->options->runner.device.kind == DEVICE_CPU && !try_protected(checker, verdict, err))
        return false;
    /* So that the other checks do not stumble over the same write. */
    checker->steady.watches_inputs = verdict_has_failed(verdict);
    verdict_pass(verdict, "%s",
                 has_any ? "no kernel wrote to an input or a table"
                         : "the app has no input or table");
    return true;
}

static int64_t longest_launch_us(const struct app *app, const int64_t *longest_us)
{
    int64_t longest = 0;

    for (int i = 0; i < app->step_count; i++)
        if (app->steps[i].kind == STEP_KERNEL)
            longest = GREATER(longest, longest_us[i]);
    return longest;
}

/* The first run timed slices of many launches, and a busy machine may have stretched one. */
static bool time_each(const struct checker *checker, int64_t *longest_us, struct error *err)
{
    const struct probe_orders orders = {.times_each = true,
                                        .watches_inputs = checker->steady.watches_inputs};
    struct trial trial = checker_trial(checker, &orders);
    /* The check of runs is the one to report a unit that fails now and then. */
    const bool has_run = trial_run(&trial, err);

    for (int i = 0; has_run && i < APP_MAX_STEPS; i++)
        longest_us[i] = LESSER(longest_us[i], trial.report.longest_us[i]);
    trial_free(&trial);
    return has_run || err->code == ERR_UNIT || err->code == ERR_BUSY;
}

bool check_launches(struct checker *checker, json_t *verdict, struct error *err)
{
    const struct app *app = checker->app;
    const bool is_cpu = checker->options->runner.device.kind == DEVICE_CPU;
    const int64_t usual_ms = is_cpu ? CPU_MAX_LAUNCH_MS : GPU_MAX_LAUNCH_MS;
    const int64_t limit_ms =
        checker->options->max_launch_ms ? checker->options->max_launch_ms : usual_ms;
    int64_t *longest_us = checker->first.report.longest_us;

    if (longest_launch_us(app, longest_us) / 1000 >= limit_ms &&
        !time_each(checker, longest_us, err))
        return false;
    for (int i = 0; i < app->step_count; i++)
        if (app->steps[i].kind == STEP_KERNEL && longest_us[i] / 1000 >= limit_ms)
            verdict_find(verdict, NULL, LAUNCH_ADVICE,
                         "%s: a launch of %s took %" PRId64 " ms, and the limit is %" PRId64 " ms",
                         app->steps[i].place, app->kernels[app->steps[i].kernel],
                         longest_us[i] / 1000, limit_ms);
    verdict_pass(verdict, "none took over %" PRId64 " ms, and the limit is %" PRId64 " ms%s",
                 longest_launch_us(app, longest_us) / 1000 + 1, limit_ms,
                 is_cpu ? " on a CPU; a GPU's were not timed" : "");
    return true;
}
