#include "workunits/check.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "workunits/checker.h"

/* A later run that takes this much longer than the first is taken to hang. */
#define LEAST_PATIENCE_MS 60000
#define PATIENCE_FACTOR 20
/* How often the baseline is repeated before a difference is blamed on anything but chance. */
#define CONFIRMATIONS 3

static const struct check {
    const char *name;
    check_function *run;
    bool needs_steady_result;
} checks[] = {
    {"inputs", check_inputs, false},
    {"launches", check_launches, false},
    {"runs", check_runs, false},
    {"pieces", check_pieces, true},
    {"scratch", check_scratch, true},
    {"checkpoints", check_checkpoints, true},
    {"neighbours", check_neighbours, true},
    {"devices", check_devices, true},
};

static bool run_first(struct checker *checker, struct error *err)
{
    static const struct probe_orders watching = {.watches_inputs = true};
    const int64_t began_ms = clock_monotonic_ms();

    checker->title = "first run";
    checker->first = checker_trial(checker, &watching);
    checker->first.echoes_output = true;
    if (!trial_run(&checker->first, err))
        return false;
    checker->patience_ms = LEAST_PATIENCE_MS + PATIENCE_FACTOR * (clock_monotonic_ms() - began_ms);
    memcpy(checker->steady.lengths, checker->first.report.lengths, sizeof checker->steady.lengths);
    return true;
}

/* A race that shows only now and then must not be blamed on whichever check met it. */
static bool confirm(struct checker *checker, json_t *verdict, struct error *err)
{
    for (int i = 0; i < CONFIRMATIONS && !verdict_has_failed(checker->runs); i++)
        if (!check_runs_again(checker, err))
            return false;
    if (verdict_has_failed(checker->runs))
        json_array_clear(json_object_get(verdict, "findings"));
    return true;
}

static bool run_check(struct checker *checker, const struct check *check, json_t *verdict,
                      struct error *err)
{
    checker->title = check->name;
    if (!check->needs_steady_result)
        return check->run(checker, verdict, err);
    if (!verdict_has_failed(checker->runs) &&
        !(check->run(checker, verdict, err) &&
          (!verdict_has_failed(verdict) || confirm(checker, verdict, err))))
        return false;
    if (verdict_has_failed(checker->runs))
        verdict_skip(verdict, "the result must first be the same from run to run");
    return true;
}

static void note_uncompared(const struct app *app, json_t *names)
{
    for (int i = 0; i < app->output_count; i++)
        if (!app->buffers[app->outputs[i]].is_compared)
            json_array_append_new(names, json_string(app->buffers[app->outputs[i]].name));
}

static bool conclude(const struct checker *checker, json_t *verdicts, struct error *err)
{
    const struct device *device = &checker->options->runner.device;
    json_t *report = unit_to_json(checker->app, &checker->subject->unit), *item;
    json_t *uncompared = json_array();
    int failed = 0, skipped = 0;
    size_t i;

    json_array_foreach(verdicts, i, item) {
        failed += verdict_has_failed(item);
        skipped += verdict_was_skipped(item);
        if (!checker->options->as_json)
            verdict_print(item);
    }
    note_uncompared(checker->app, uncompared);
    json_array_foreach(uncompared, i, item)
        log_line("%s was not compared, as app.json says.", json_string_value(item));
    json_object_update_new(report,
                           json_pack("{so sb sO so}", "device", device_to_json(device), "passed",
                                     !failed, "checks", verdicts, "not_compared", uncompared));
    if (checker->options->as_json)
        json_print(report);
    fflush(stdout);
    json_decref(report);
    if (failed)
        return error_set(err, ERR_INVALID, "%s failed on %s; volunteers would meet the same",
                         word_count(failed, "check").text, device->model);
    log_line("Nothing was found with these values on %s: %s passed, %d skipped.", device->model,
             word_count((int)COUNT_OF(checks) - skipped, "check").text, skipped);
    return true;
}

bool check_unit(const struct trial_subject *subject, const struct check_options *options,
                struct error *err)
{
    struct checker *checker = memory_new(1, sizeof *checker);
    json_t *verdicts = json_array();

    checker->subject = subject;
    checker->options = options;
    checker->app = &subject->bundle.manifest->app;
    bool ok = run_first(checker, err);
    for (size_t i = 0; ok && i < COUNT_OF(checks); i++) {
        json_array_append_new(verdicts, verdict_new(checks[i].name));
        ok = run_check(checker, &checks[i], json_array_get(verdicts, i), err) ||
             error_prefix(err, "cannot check %s", checks[i].name);
    }
    ok = ok && conclude(checker, verdicts, err);
    trial_free(&checker->first);
    trial_free(&checker->baseline);
    json_decref(verdicts);
    free(checker);
    return ok;
}
