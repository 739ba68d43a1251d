#include "agent/runner/execution.h"

#include <inttypes.h>
#include <string.h>

/* A loop that gives the device nothing to do must still pause, and show its progress. */
#define SLICE_MAX_STEPS 4096

static bool await_oldest(struct execution *run, struct error *err)
{
    const int slot = (int)(run->slices_awaited++ % SLICES_IN_FLIGHT);
    double elapsed_ns;

    if (!operation_checked(run->space, run->space->backend->await_slice(run->space->stream, slot,
                                                                        &elapsed_ns, err)))
        return false;
    pace_learn(&run->pace, &run->slices[slot], elapsed_ns);
    run->turn = run->listener(run->context, &run->slices[slot]);
    return true;
}

static int open_slot(const struct execution *run)
{
    return (int)(run->slices_ended % SLICES_IN_FLIGHT);
}

static bool open_slice(struct execution *run, struct error *err)
{
    if (run->slice_is_open)
        return true;
    run->slice_is_open = true;
    run->slices[open_slot(run)] = (struct slice){0};
    return operation_checked(
        run->space, run->space->backend->begin_slice(run->space->stream, open_slot(run), err));
}

/* `ending` is the loop whose piece ends with this slice, if any. */
static bool close_slice(struct execution *run, const struct frame *ending, struct error *err)
{
    const int slot = open_slot(run);
    struct slice *slice = &run->slices[slot];

    if (!run->slice_is_open)
        return true;
    for (const struct frame *frame = run->place.frames;
         frame < run->place.frames + run->place.depth; frame++)
        if (frame->is_timed)
            slice->pieces[slice->piece_count++] = (struct piece){
                frame->step, frame->length, frame->length <= frame->multiple, frame == ending};
    run->slice_is_open = false;
    run->slices_ended++;
    run->steps_in_slice = 0;
    /* On the CPU a slice is over by now, and a second would only delay the news of it. */
    const unsigned most_in_flight = run->space->backend->capacity() ? SLICES_IN_FLIGHT : 1;
    return operation_checked(run->space,
                             run->space->backend->end_slice(run->space->stream, slot, err)) &&
           (run->slices_ended - run->slices_awaited < most_in_flight || await_oldest(run, err));
}

static bool drain(struct execution *run, struct error *err)
{
    bool ok = close_slice(run, NULL, err);

    while (ok && run->slices_awaited < run->slices_ended)
        ok = await_oldest(run, err);
    return ok;
}

static bool read_buffer(void *context, int buffer, int64_t offset, void *bytes, size_t size,
                        struct error *err)
{
    struct execution *run = context;
    struct workspace *space = run->space;

    return drain(run, err) &&
           operation_checked(space, space->backend->download(
                                        space->stream, bytes,
                                        space->addresses[buffer] + (uint64_t)offset, size, err));
}

static bool count_buffer(void *context, int index, int64_t *count, struct error *err);

/* The buffers that it measures come first, so that their expressions do not pile up on the stack.
 */
static bool find_count(struct execution *run, const struct buffer *buffer, int64_t *count,
                       struct error *err)
{
    for (int i = 0; i < APP_MAX_BUFFERS; i++)
        if (buffer->measures >> i & 1 && !count_buffer(run, i, count, err))
            return false;
    if (unit_declared_count(buffer, &run->space->values, count, err))
        return true;
    /* What a unit's own data makes impossible would be so on any host. */
    return !run->space->backend_failed &&
           (error_prefix(err, "buffer %s", buffer->name) || error_recode(err, ERR_UNIT));
}

/* A count that was only bounded is fixed here. It is kept in a slot, and so in checkpoints. */
static bool count_buffer(void *context, int index, int64_t *count, struct error *err)
{
    struct execution *run = context;
    const struct buffer *buffer = &run->space->manifest->app.buffers[index];
    struct value *slot = &run->place.slots[buffer->count_slot];
    const int64_t most = run->space->values.counts[index];

    *count = most;
    if (!buffer->max_count)
        return true;
    if (slot->integer > 0 && slot->integer - 1 <= most) {
        *count = (int64_t)(slot->integer - 1);
        return true;
    }
    if (!find_count(run, buffer, count, err))
        return false;
    *slot = value_integer(*count + 1);
    return *count <= most ||
           error_set(err, ERR_UNIT, "%s would have %s, but its \"max_count\" is %" PRId64,
                     buffer->name, word_count(*count, "element").text, most);
}

/* One that no step has used gets its count at the end. */
static bool count_outputs(struct execution *run, struct error *err)
{
    const struct app *app = &run->space->manifest->app;
    int64_t unused;

    for (int i = 0; run->end == app->step_count && i < app->output_count; i++)
        if (!count_buffer(run, app->outputs[i], &unused, err))
            return false;
    return true;
}

static bool at_piece_end(const struct execution *run)
{
    const struct frame *frame = run->place.depth ? &run->place.frames[run->place.depth - 1] : NULL;

    return frame && frame->is_timed && run->place.next == run->steps[frame->step].end;
}

static bool run_operation(struct execution *run, int index, struct error *err)
{
    double threads = 0;

    /* An argument that reads a buffer drains the device, which closes the slice: so open again. */
    if (!open_slice(run, err) || !operation_run(run->space, &run->steps[index], &threads, err) ||
        !open_slice(run, err))
        return false;
    struct slice *slice = &run->slices[open_slot(run)];
    slice->launches += threads > 0;
    slice->threads += threads;
    const bool is_full = pace_add(&run->pace, slice, index);
    return !is_full || at_piece_end(run) || close_slice(run, NULL, err);
}

static bool begin_pass(struct execution *run, struct frame *frame, struct error *err)
{
    const struct step *step = &run->steps[frame->step];

    run->place.next = frame->step + 1;
    run->place.slots[step->slot] = value_integer(frame->at);
    if (step->kind == STEP_REPEAT)
        return true;
    const wide_int remaining = LESSER(frame->end - frame->at, (wide_int)UINT64_MAX);
    frame->length = pace_piece_length(&run->pace, frame->step, frame->multiple, frame->longest,
                                      (uint64_t)remaining);
    run->place.slots[step->slot + 1] = value_integer(frame->length);
    frame->is_timed = false;
    if (frame->length == frame->end - frame->start &&
        pace_is_quick(&run->pace, frame->step, step->end))
        return true;
    /* What came before must not count toward this piece's time. */
    const bool ok = close_slice(run, NULL, err);
    frame->is_timed = true;
    return ok;
}

static bool reached_cap(const struct step *step, const struct frame *frame, struct error *err)
{
    return !step->value || step->continues_at_cap ||
           error_set(err, ERR_UNIT, "\"%.100s\" was still false after %s passes",
                     step->value->source, value_show(value_integer(frame->end)).text);
}

static bool enter_loop(struct execution *run, int index, struct error *err)
{
    const struct step *step = &run->steps[index];
    const struct workspace *space = run->space;
    struct frame frame = {.length = 1, .step = index};
    wide_int multiple = 1, longest = INT64_MAX;

    if (!operation_number(space, step->start, "the start", INT64_MIN, UINT64_MAX, &frame.start,
                          err) ||
        !operation_number(space, step->count, step->start ? "the end" : "the count", frame.start,
                          UINT64_MAX, &frame.end, err) ||
        !operation_number(space, step->multiple, "\"multiple\"", 1, INT64_MAX / 2, &multiple,
                          err) ||
        !operation_number(space, step->longest, "\"max\"", multiple, UINT64_MAX, &longest, err))
        return false;
    if (frame.start == frame.end) {
        run->place.next = step->end;
        return reached_cap(step, &frame, err);
    }
    frame.at = frame.start;
    frame.multiple = (uint64_t)multiple;
    frame.longest = (uint64_t)LESSER(longest, INT64_MAX);
    run->place.frames[run->place.depth++] = frame;
    return begin_pass(run, &run->place.frames[run->place.depth - 1], err);
}

static bool holds(struct execution *run, const struct expr *condition, bool *result,
                  struct error *err)
{
    struct value value = {0};
    const bool ok = !condition || expr_evaluate(condition, &run->space->values, &value, err);

    *result = value_is_true(value);
    return ok;
}

static bool end_pass(struct execution *run, struct error *err)
{
    struct frame *frame = &run->place.frames[run->place.depth - 1];
    const struct step *step = &run->steps[frame->step];
    bool finished;

    if (frame->is_timed && !(open_slice(run, err) && close_slice(run, frame, err)))
        return false;
    if (!holds(run, step->value, &finished, err))
        return false;
    frame->at += frame->length;
    if (!finished && frame->at < frame->end)
        return begin_pass(run, frame, err);
    run->place.depth--;
    return finished || reached_cap(step, frame, err);
}

static bool swap(struct workspace *space, const struct step *step, struct error *err)
{
    const int a = step->from.buffer, b = step->to.buffer;
    const uint64_t kept = space->addresses[a];
    int64_t count_a, count_b;

    if (!expr_count(&space->values, a, &count_a, err) ||
        !expr_count(&space->values, b, &count_b, err))
        return false;
    if (count_a != count_b || space->values.counts[a] != space->values.counts[b])
        return error_set(err, ERR_UNIT, "the buffers to swap have different %s",
                         count_a != count_b ? "counts" : "values of \"max_count\"");
    space->addresses[a] = space->addresses[b];
    space->addresses[b] = kept;
    return true;
}

static bool run_step(struct execution *run, int index, struct error *err)
{
    const struct step *step = &run->steps[index];
    bool fails;

    switch (step->kind) {
    case STEP_REPEAT:
    case STEP_SPLIT:
        return enter_loop(run, index, err);
    case STEP_SWAP:
        return swap(run->space, step, err);
    case STEP_LET:
        return expr_evaluate(step->value, &run->space->values, &run->place.slots[step->slot], err);
    case STEP_FAIL:
        return holds(run, step->value, &fails, err) &&
               (!fails || error_set(err, ERR_UNIT, "%s", step->message));
    default:
        return run_operation(run, index, err);
    }
}

bool execution_is_over(const struct execution *run)
{
    return run->place.next >= run->end && run->place.depth == 0;
}

static bool pauses_here(const struct execution *run)
{
    return run->turn == TURN_PAUSE || (run->turn == TURN_PAUSE_WHEN_LEAN &&
                                       place_is_lean(&run->place, &run->space->manifest->app));
}

static bool count_step(struct execution *run, struct error *err)
{
    return ++run->steps_in_slice < SLICE_MAX_STEPS ||
           (open_slice(run, err) && close_slice(run, NULL, err));
}

static bool run_steps(struct execution *run, struct error *err)
{
    while (!execution_is_over(run) && !pauses_here(run)) {
        const int loop = run->place.depth ? run->place.frames[run->place.depth - 1].step : -1;
        const bool pass_is_over = loop >= 0 && run->place.next == run->steps[loop].end;
        const int index = pass_is_over ? loop : run->place.next++;

        if ((pass_is_over ? end_pass(run, err) : run_step(run, index, err)) &&
            count_step(run, err) && (!run->after_step || run->after_step(run->watcher, index, err)))
            continue;
        /* A device reports a fault late, so the step at hand need not be the one to blame. */
        return !run->space->backend_failed && error_prefix(err, "%s", run->steps[index].place);
    }
    return true;
}

void execution_begin(struct execution *run, struct workspace *space, const struct unit *unit,
                     int first, int end, slice_listener *listener, void *context)
{
    const struct app *app = &space->manifest->app;

    memset(run, 0, sizeof *run);
    run->space = space;
    run->steps = app->steps;
    run->end = end;
    run->place.next = first;
    run->listener = listener;
    run->context = context;
    memcpy(run->place.slots, unit->params, (size_t)app->param_count * sizeof *unit->params);
    space->values =
        (struct expr_values){run->place.slots, unit->counts, read_buffer, run, count_buffer};
}

bool execution_advance(struct execution *run, struct error *err)
{
    run->turn = TURN_GO_ON;
    const bool ok = run_steps(run, err) && (!execution_is_over(run) || count_outputs(run, err));
    /* Even after a failure: a fault still in flight must not be blamed on the next unit. */
    return !run->space->backend_failed && drain(run, err) && ok;
}
