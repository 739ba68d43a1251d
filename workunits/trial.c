#include "workunits/trial.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/collector.h"
#include "common/program_attempt.h"
#include "workunits/echo.h"
#include "workunits/progress.h"

struct attempt {
    struct trial *trial;
    const struct manifest *manifest;
    struct runner runner;
    struct collector collector;
    struct progress bar;
    bool has_left;
};

struct runner_options trial_cpu_options(void)
{
    /* This is the user's own code, on their own machine. */
    return (struct runner_options){device_of_cpu(), device_cpu_threads(),
                                   .accepts_weak_confinement = true};
}

static struct path locate_in_bundle(const void *bundle, const char *name,
                                    const struct file_ref *ref)
{
    (void)ref;
    return path_join(((const struct bundle *)bundle)->folder.text, name);
}

static struct path locate_input(const void *context, const char *name, const struct file_ref *ref)
{
    const struct grid *grid = context;
    int i = 0;

    (void)name;
    while (!hash_equal(&grid->files[i].ref.sha256, &ref->sha256))
        i++;
    return path_printf("%s", grid->files[i].path);
}

static bool queue_copies(struct attempt *attempt, struct error *err)
{
    const struct trial *trial = attempt->trial;
    const struct file_locator inputs = {locate_input, &trial->subject->grid};
    struct runner_job job = {1, &attempt->manifest->app, &trial->subject->unit, trial->store};

    for (; job.id <= 1 + trial->extra_copies; job.id++)
        if (!runner_queue_probed(&attempt->runner, &job, trial->probe, &inputs, err))
            return false;
    return true;
}

static void expect_outputs(struct attempt *attempt)
{
    struct trial *trial = attempt->trial;
    struct path *prefix = &trial->outcomes[trial->outcome_count].prefix;

    *prefix = trial->out ? path_join(trial->out, "")
                         : path_printf("%s/%d.", trial->scratch.text, trial->outcome_count);
    collector_free(&attempt->collector);
    collector_start(&attempt->collector, &attempt->manifest->app, &trial->subject->unit,
                    prefix->text);
}

static bool take_outcome(struct attempt *attempt, struct error *err)
{
    struct trial *trial = attempt->trial;
    const struct text *packed = &attempt->collector.packed;

    if (!collector_finish(&attempt->collector, err))
        return false;
    text_add(&trial->outcomes[trial->outcome_count++].packed, text_string(packed), packed->size);
    if (trial->outcome_count <= trial->extra_copies)
        expect_outputs(attempt);
    return true;
}

static void take_pulse(struct attempt *attempt, const struct runner_event *event)
{
    const json_t *report = json_object_get(attempt->runner.packet.json, PROBE_KEY);

    if (report)
        probe_report_read(report, &attempt->trial->report);
    if (event->pulse_count)
        progress_show(&attempt->bar, event->pulses[0].fraction, attempt->trial->title);
}

static bool take_event(struct attempt *attempt, const struct runner_event *event, struct error *err)
{
    struct trial *trial = attempt->trial;

    switch (event->kind) {
    case RUNNER_LOADED:
        trial->variable_bytes = event->variable_bytes;
        return queue_copies(attempt, err);
    case RUNNER_PULSE:
        take_pulse(attempt, event);
        return true;
    case RUNNER_DATA:
        return collector_add(&attempt->collector, event->bytes, event->size, err);
    case RUNNER_DONE:
        trial->run_ms = event->run_ms;
        return take_outcome(attempt, err);
    case RUNNER_LEFT:
        attempt->has_left = true;
        return (trial->probe && trial->probe->stops) ||
               error_set(err, ERR_SYSTEM, "the runner was told to stop");
    default:
        return event->kind != RUNNER_FAILED;
    }
}

static bool await_outcomes(struct attempt *attempt, struct error *err)
{
    const struct trial *trial = attempt->trial;
    const int64_t until_ms =
        trial->patience_ms ? clock_monotonic_ms() + trial->patience_ms : INT64_MAX;
    struct runner_event event = {0};

    expect_outputs(attempt);
    while (trial->outcome_count <= trial->extra_copies && !attempt->has_left) {
        if (clock_monotonic_ms() >= until_ms)
            return error_set(err, ERR_BUSY, "the unit had not ended after %s",
                             word_duration(trial->patience_ms).text);
        if (!runner_next(&attempt->runner, -1, until_ms, &event, err) ||
            !take_event(attempt, &event, err))
            return false;
    }
    return true;
}

static bool prepare(struct trial *trial, struct error *err)
{
    const struct device *device = &trial->options.device;
    const int64_t memory_bytes = trial->subject->unit.memory_bytes;

    if (memory_bytes > device->memory_bytes)
        return error_set(err, ERR_TOO_LARGE, "the unit needs %s, but may use %s on %s",
                         word_bytes(memory_bytes).text, word_bytes(device->memory_bytes).text,
                         device->model);
    return (trial->out ? folder_make(trial->out, 0777, err)
                       : trial->scratch.text[0] || folder_make_temporary(&trial->scratch, err)) &&
           manifest_runs_on(trial->subject->bundle.manifest, device, err);
}

static bool follow_program(struct program_attempt *program, struct trial *trial, struct error *err)
{
    struct runner *runner = memory_new(1, sizeof *runner);
    struct program_event event = {0};
    bool ok = program_start(runner, &program->job, err);
    struct echo echo;

    /* Our stdout is for the result. */
    echo_start(&echo, STDERR_FILENO, "output");
    while (ok && event.kind != PROGRAM_ENDED) {
        ok = program_next(runner, -1, INT64_MAX, &event, err) &&
             attempt_take_event(program, &event, err);
        if (ok && (event.kind == PROGRAM_STDOUT || event.kind == PROGRAM_STDERR))
            echo_add(&echo, (const char *)event.bytes, event.size, &(struct error){0});
    }
    echo_free(&echo);
    program_stop(runner);
    free(runner);
    trial->run_ms = event.ending.run_ms;
    return ok && attempt_collect(program, &event.ending,
                                 &trial->outcomes[trial->outcome_count++].packed, err);
}

static bool run_program(struct trial *trial, struct error *err)
{
    const struct trial_subject *subject = trial->subject;

    if (!prepare(trial, err) || !program_check_system(err))
        return false;
    trial->outcomes[0].prefix = path_join(trial->out ? trial->out : trial->scratch.text, "");
    struct program_attempt program = {subject->bundle.manifest,
                                      &subject->unit,
                                      {locate_in_bundle, &subject->bundle},
                                      {locate_input, &subject->grid},
                                      .prefix = trial->outcomes[0].prefix};
    const bool ok = attempt_prepare(&program, &trial->options.device, err) &&
                    follow_program(&program, trial, err);

    attempt_end(&program, ok);
    return ok || (err->code == ERR_UNIT && error_prefix(err, "the unit failed"));
}

static bool run_kernels(struct trial *trial, struct error *err)
{
    const struct bundle *bundle = &trial->subject->bundle;
    struct attempt *attempt = memory_new(1, sizeof *attempt);
    struct runner *runner = &attempt->runner;

    attempt->trial = trial;
    attempt->manifest = bundle->manifest;
    runner->echoes_output = trial->echoes_output;
    const bool ok = prepare(trial, err) && runner_start(runner, &trial->options, err) &&
                    runner_await_greeting(runner, PACKET_CONFINED, -1, err) &&
                    runner_load(runner, bundle->manifest, trial->options.device.kind,
                                &(struct file_locator){locate_in_bundle, bundle}, err) &&
                    await_outcomes(attempt, err);
    progress_clear(&attempt->bar);
    runner_stop(runner);
    collector_free(&attempt->collector);
    free(attempt);
    return ok || (err->code == ERR_UNIT && error_prefix(err, "the unit failed"));
}

bool trial_run(struct trial *trial, struct error *err)
{
    return (trial->subject->bundle.manifest->program ? run_program : run_kernels)(trial, err);
}

void trial_free(struct trial *trial)
{
    for (int i = 0; i < TRIAL_MAX_COPIES; i++)
        text_free(&trial->outcomes[i].packed);
    if (trial->scratch.text[0])
        folder_remove(trial->scratch.text);
    trial->scratch.text[0] = '\0';
}
