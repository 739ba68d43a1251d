/* The checks that a unit survives being interrupted. */
#include <sys/mman.h>
#include <unistd.h>

#include "workunits/checker.h"

/* Each starts a runner, which on a GPU takes up to a second. */
#define MAX_STOPS 32

#define SCRATCH_ADVICE                                                                             \
    "A checkpoint leaves it out. Take it off the loop's \"scratch\", or have each pass write it "  \
    "before reading it."
#define CHECKPOINT_ADVICE                                                                          \
    "A checkpoint holds only buffers and variables, and they come back at other addresses. Store " \
    "indices, never pointers; keep nothing in __shared__ or malloc memory between launches; and "  \
    "list as \"scratch\" only what each pass writes before it reads."
#define REFUSAL_ADVICE                                                                             \
    "Store indices, never a buffer's address, and have the setup give the same bytes every time."

static bool try_poison(const struct checker *checker, int buffer, json_t *verdict,
                       bool *was_poisoned, struct error *err)
{
    const struct path circumstance =
        path_printf("with %s overwritten between passes", checker->app->buffers[buffer].name);
    struct probe_orders orders = checker->steady;
    struct trial trial = checker_trial(checker, &orders);

    orders.poisoned = UINT64_C(1) << buffer;
    const bool ok = checker_try(
        checker, &trial, (struct variation){circumstance.text, SCRATCH_ADVICE}, verdict, err);
    *was_poisoned = trial.report.poisoned;
    return ok;
}

bool check_scratch(struct checker *checker, json_t *verdict, struct error *err)
{
    const struct app *app = checker->app;
    struct text tried = {0}, missed = {0};
    uint64_t scratch = 0;
    bool ok = true, was_poisoned;

    for (int i = app->setup_count; i < app->step_count; i++)
        scratch |= app->steps[i].scratch;
    for (int i = 0; ok && i < app->buffer_count; i++) {
        if (!(scratch >> i & 1))
            continue;
        ok = try_poison(checker, i, verdict, &was_poisoned, err);
        text_add_item(was_poisoned ? &tried : &missed, app->buffers[i].name);
    }
    if (missed.size)
        verdict_skip(verdict, "no loop had a second pass for %s: give larger values with --set",
                     missed.bytes);
    else if (tried.size)
        verdict_pass(verdict, "the same with %s overwritten between passes", tried.bytes);
    else
        verdict_pass(verdict, "the plan lists no scratch buffer");
    text_free(&tried);
    text_free(&missed);
    return ok;
}

static bool open_store(const struct checker *checker, struct store *store, struct error *err)
{
    store->half_bytes = checkpoint_half_bytes(
        checker->subject->bundle.manifest, &checker->subject->unit, checker->first.variable_bytes);
    store->fd = memfd_create("checkpoints", MFD_CLOEXEC);
    return (store->fd >= 0 && ftruncate(store->fd, store_half_offset(store, 2)) == 0) ||
           error_errno(err, "cannot make the memory for checkpoints");
}

/* Each runner goes on from the last one's checkpoint, and leaves at a step where none has yet. */
static bool relay(const struct checker *checker, struct trial *trial, struct probe_orders *orders,
                  json_t *verdict, struct error *err)
{
    struct path circumstance = {"with memory for checkpoints"};
    const struct variation variation = {circumstance.text, CHECKPOINT_ADVICE};
    int stops = 0;
    bool has_run;

    for (;; stops++) {
        orders->stops = stops < MAX_STOPS;
        if (!checker_run(trial, variation, verdict, &has_run, err))
            return false;
        if (has_run && stops > 0 && !trial->report.has_resumed)
            verdict_find(verdict, NULL, REFUSAL_ADVICE,
                         "%s, the unit began again, so on a machine in use it may never end",
                         circumstance.text);
        if (verdict_has_failed(verdict) || trial->outcome_count)
            break;
        orders->stops_made[trial->report.stop]++;
        circumstance =
            path_printf("after a checkpoint at %s", checker->app->steps[trial->report.stop].place);
    }
    if (verdict_has_failed(verdict))
        return true;
    verdict_pass(verdict, "%s%s%s", stops ? "the same across " : "",
                 stops ? word_count(stops, "checkpoint").text : "no step follows the first launch",
                 stops == MAX_STOPS ? ", the most that are tried" : "");
    return checker_compare(
        checker, trial, (struct variation){"across checkpoints", CHECKPOINT_ADVICE}, verdict, err);
}

bool check_checkpoints(struct checker *checker, json_t *verdict, struct error *err)
{
    struct probe_orders orders = checker->steady;
    struct trial trial = checker_trial(checker, &orders);
    const bool ok =
        open_store(checker, &trial.store, err) && relay(checker, &trial, &orders, verdict, err);

    file_close(&trial.store.fd);
    trial_free(&trial);
    return ok;
}
