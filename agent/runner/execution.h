/* Runs a plan in slices of about 10 ms. Two slices are in flight, so the device has work while the
 * runner sleeps. It can pause between any two steps, and go on from there, or from a checkpoint. */
#pragma once

#include "agent/runner/operations.h"
#include "agent/runner/pace.h"
#include "agent/runner/place.h"

enum turn {
    TURN_GO_ON,
    TURN_PAUSE_WHEN_LEAN, /* see place_is_lean */
    TURN_PAUSE,
};

/* Called whenever a slice has ended. */
typedef enum turn slice_listener(void *context, const struct slice *slice);

struct execution {
    struct workspace *space;
    const struct step *steps;
    int end;
    struct place place; /* none of it is on the C stack */

    struct pace pace;
    struct slice slices[SLICES_IN_FLIGHT];
    uint64_t slices_ended, slices_awaited;
    bool slice_is_open;
    int steps_in_slice; /* of any kind, since the last slice ended */
    slice_listener *listener;
    void *context;
    enum turn turn;
    bool (*after_step)(void *watcher, int step, struct error *err); /* or NULL */
    void *watcher;
};

/* For steps [first, end). The caller has set the workspace's back end, stream, manifest and
 * addresses, and may now replace the place by a sound one. */
void execution_begin(struct execution *run, struct workspace *space, const struct unit *unit,
                     int first, int end, slice_listener *listener, void *context);
/* Runs to the end, or to a pause. The stream is then idle, and the addresses are those after the
 * swaps so far. */
bool execution_advance(struct execution *run, struct error *err);
bool execution_is_over(const struct execution *run);
