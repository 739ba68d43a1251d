#include "agent/runner/pace.h"

#include <math.h>

/* Two slices must fit the driver's queue, which spins the CPU when it is full. */
#define SLICE_MAX_OPERATIONS 400
#define LEAST_RUN_NS 100.0
/* The items further on may cost more than those measured. */
#define MOST_GROWTH 32
/* A quick split in a long loop would otherwise take many times as long when it is ragged. */
#define MOST_RAGGED_PIECES 4096

bool pace_add(const struct pace *pace, struct slice *slice, int step)
{
    const double run_ns = pace->steps[step].run_ns;

    slice->runs[step]++;
    slice->operations++;
    slice->predicted_ns += run_ns;
    /* A step that has never been timed could take any time, so nothing may follow it. */
    return run_ns == 0 || pace->times_each || slice->predicted_ns >= SLICE_TARGET_NS ||
           slice->operations >= SLICE_MAX_OPERATIONS;
}

static void learn_steps(struct pace *pace, const struct slice *slice, double elapsed_ns)
{
    struct step_pace *unknown = NULL;
    double known_ns = 0;

    for (int i = 0; i < APP_MAX_STEPS; i++) {
        known_ns += slice->runs[i] * pace->steps[i].run_ns;
        if (slice->runs[i] && pace->steps[i].run_ns == 0)
            unknown = &pace->steps[i];
    }
    if (unknown) {
        unknown->run_ns = fmax(elapsed_ns - known_ns, LEAST_RUN_NS);
        return;
    }
    for (int i = 0; i < APP_MAX_STEPS; i++)
        if (slice->runs[i])
            pace->steps[i].run_ns =
                fmax(pace->steps[i].run_ns * elapsed_ns / known_ns, LEAST_RUN_NS);
}

static void learn_piece(struct step_pace *split, const struct piece *piece)
{
    const double took_ns = fmax(split->spent_ns, LEAST_RUN_NS);

    split->spent_ns = 0;
    split->timed_pieces++;
    /* It may also rise: the first items may have been cheaper than the rest. */
    split->least_ns = piece->is_shortest ? took_ns : fmin(split->least_ns, took_ns);
    /* Where even the shortest piece is slow, as when each item is one long thread, pieces grow
     * until their length begins to matter. Otherwise they would stay at one item for ever. */
    const double target_ns = fmax(SLICE_TARGET_NS, 2 * split->least_ns);
    const double fitting = (double)piece->length * fmin(target_ns / took_ns, MOST_GROWTH);
    const uint64_t next = (uint64_t)fmin(fmax(floor(fitting), 1), 0x1p63);
    /* A quick piece that was cut short by the end of its range says nothing against long ones. */
    split->length = took_ns < target_ns ? GREATER(split->length, next) : next;
}

void pace_learn(struct pace *pace, const struct slice *slice, double elapsed_ns)
{
    learn_steps(pace, slice, elapsed_ns);
    for (int i = 0; i < APP_MAX_STEPS; i++)
        if (slice->runs[i])
            pace->steps[i].longest_ns = fmax(pace->steps[i].longest_ns, elapsed_ns);
    for (int i = 0; i < slice->piece_count; i++) {
        struct step_pace *split = &pace->steps[slice->pieces[i].step];

        split->spent_ns += elapsed_ns;
        if (slice->pieces[i].ends)
            learn_piece(split, &slice->pieces[i]);
    }
}

uint64_t pace_piece_length(const struct pace *pace, int split, uint64_t multiple, uint64_t longest,
                           uint64_t remaining)
{
    const struct step_pace *step = &pace->steps[split];
    uint64_t wanted = LESSER(step->forced_length ? step->forced_length : step->length, longest);

    /* An odd number of multiples, and ever fewer toward the end. */
    if (pace->is_ragged && step->timed_pieces < MOST_RAGGED_PIECES)
        wanted = (LESSER(wanted, remaining) / multiple / 3 | 1) * multiple;
    if (wanted >= remaining)
        return remaining;
    return LESSER(GREATER(wanted / multiple, 1) * multiple, remaining);
}

bool pace_is_quick(const struct pace *pace, int split, int end)
{
    double body_ns = 0;

    for (int i = split + 1; i < end; i++)
        body_ns += pace->steps[i].run_ns;
    return pace->steps[split].length > 0 && body_ns < SLICE_TARGET_NS / 2;
}
