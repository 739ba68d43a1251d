/* The checks that a result stays the same from run to run, and from host to host. */
#include "workunits/checker.h"

/* A CPU may be a thousand times slower, so this is all that it gets. */
#define CPU_PATIENCE_MS 60000

#define RUNS_ADVICE                                                                                \
    "Look for a missing __syncthreads or __syncwarp, threads that write to one place, memory "     \
    "that is read before it is written, and anything that keeps the order of atomics, as a sum "   \
    "of reals does."
#define PIECES_ADVICE                                                                              \
    "Each host chooses its own pieces. Let the work on an item depend only on its index, first + " \
    "i, and guard with i < length. If a kernel needs whole tiles, give the split a \"multiple\"."
#define NEIGHBOURS_ADVICE                                                                          \
    "Something outlasts a unit or is shared between units. Write __shared__ and malloc memory "    \
    "before reading it, and write to no input or table."
#define DEVICES_ADVICE                                                                             \
    "Look for code that counts on a warp running in step, for a branch on LULL_CPU or "            \
    "__CUDA_ARCH__, and for rounding that grows or decides a branch. Or keep the app to GPUs, "    \
    "with lull build --no-cpu."

bool check_runs_again(struct checker *checker, struct error *err)
{
    struct trial trial = checker_trial(checker, &checker->steady);

    return checker_try(checker, &trial, (struct variation){"on another run", RUNS_ADVICE},
                       checker->runs, err);
}

/* A CPU keeps to one order, which would hide the races that a GPU shows now and then. */
static bool try_backwards(const struct checker *checker, json_t *verdict, struct error *err)
{
    struct probe_orders orders = checker->steady;
    struct trial trial = checker_trial(checker, &orders);

    orders.is_backwards = true;
    return checker_try(checker, &trial,
                       (struct variation){"with the threads in another order", RUNS_ADVICE},
                       verdict, err);
}

static bool has_split(const struct app *app)
{
    for (int i = app->setup_count; i < app->step_count; i++)
        if (app->steps[i].kind == STEP_SPLIT)
            return true;
    return false;
}

bool check_runs(struct checker *checker, json_t *verdict, struct error *err)
{
    const struct variation again = {"on another run", RUNS_ADVICE};
    const bool is_cpu = checker->options->runner.device.kind == DEVICE_CPU;
    bool has_run;

    checker->runs = verdict;
    checker->baseline = checker_trial(checker, &checker->steady);
    if (!checker_run(&checker->baseline, again, verdict, &has_run, err))
        return false;
    /* With no split, the first run was no different from the baseline. */
    if (has_run &&
        !(has_split(checker->app) ? check_runs_again(checker, err)
                                  : checker_compare(checker, &checker->first, again, verdict, err)))
        return false;
    if (!verdict_has_failed(verdict) &&
        !(is_cpu ? try_backwards(checker, verdict, err) : check_runs_again(checker, err)))
        return false;
    verdict_pass(verdict, "3 runs agree%s", is_cpu ? ", one with its threads in reverse" : "");
    return true;
}

bool check_pieces(struct checker *checker, json_t *verdict, struct error *err)
{
    const struct variation variation = {"with pieces of other lengths", PIECES_ADVICE};
    struct probe_orders orders = checker->steady;
    struct trial trial = checker_trial(checker, &orders);

    orders.is_ragged = true;
    if (!has_split(checker->app)) {
        verdict_pass(verdict, "the plan has no split");
        return true;
    }
    if (!checker_compare(checker, &checker->first, variation, verdict, err))
        return false;
    if (!verdict_has_failed(verdict) && !checker_try(checker, &trial, variation, verdict, err))
        return false;
    /* More pieces give the later checks more places between passes. */
    checker->steady.is_ragged = !verdict_has_failed(verdict);
    if (trial.report.has_cut)
        verdict_pass(verdict, "3 ways of cutting each split agree");
    else
        verdict_skip(verdict, "no split had a second piece: give larger values with --set");
    return true;
}

bool check_neighbours(struct checker *checker, json_t *verdict, struct error *err)
{
    struct probe_orders orders = checker->steady;
    struct trial trial = checker_trial(checker, &orders);
    const struct device *device = &trial.options.device;
    const bool fit_together =
        device->kind != DEVICE_CPU &&
        checker->subject->unit.memory_bytes <= runner_lane_bytes(device->memory_bytes, 2);
    const char *circumstance =
        fit_together ? "beside and after another unit" : "after another unit";

    orders.awaits_company = fit_together;
    trial.options.lanes = trial.options.width = fit_together ? 2 : 1;
    trial.extra_copies = trial.options.lanes;
    if (!checker_try(checker, &trial, (struct variation){circumstance, NEIGHBOURS_ADVICE}, verdict,
                     err))
        return false;
    verdict_pass(verdict, "the same %s%s", circumstance,
                 fit_together                 ? ""
                 : device->kind == DEVICE_CPU ? "; only a GPU runs two at once"
                                              : "; two are too large to run at once");
    return true;
}

static bool try_cpu(const struct checker *checker, struct trial *trial, json_t *verdict,
                    struct error *err)
{
    const struct variation variation = {"between the GPU and the CPU", DEVICES_ADVICE};

    if (trial_run(trial, err)) {
        verdict_pass(verdict, "the GPU and the CPU agree");
        return checker_compare(checker, trial, variation, verdict, err);
    }
    if (err->code == ERR_UNIT)
        verdict_find(verdict, NULL, DEVICES_ADVICE, "on the CPU, %s", err->message);
    else if (err->code == ERR_BUSY || err->code == ERR_TOO_LARGE)
        verdict_skip(verdict, "on the CPU, %s: give smaller values with --set", err->message);
    else
        return false;
    return true;
}

bool check_devices(struct checker *checker, json_t *verdict, struct error *err)
{
    const struct manifest *manifest = checker->subject->bundle.manifest;
    const struct probe_orders orders = {.watches_inputs = checker->steady.watches_inputs};
    struct trial trial = checker_trial(checker, &orders);
    bool ok = true;

    trial.options = trial_cpu_options();
    trial.patience_ms = CPU_PATIENCE_MS;
    if (checker->options->runner.device.kind == DEVICE_CPU)
        verdict_skip(verdict, "no GPU was compared with the CPU: %s", checker->options->why_no_gpu);
    else if (!manifest_has_code_for(manifest, &trial.options.device))
        verdict_skip(verdict, "the bundle has no CPU variant for this machine");
    else
        ok = try_cpu(checker, &trial, verdict, err);
    trial_free(&trial);
    return ok;
}
