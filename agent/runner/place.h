/* Where a unit has got to in its plan. Checkpoints on volunteers' disks hold this struct as it is,
 * so any change to it, or to how steps and slots are numbered, needs a new checkpoint format. */
#pragma once

#include "common/app.h"

/* A loop that is under way. A repeat's pieces have length 1. */
struct frame {
    wide_int start, at, end;
    uint64_t length, multiple, longest;
    int32_t step;
    int32_t is_timed;
};

struct place {
    struct frame frames[APP_MAX_LOOP_DEPTH];
    struct value slots[APP_MAX_SLOTS];
    int32_t next, depth;
};

_Static_assert(sizeof(struct place) == 19088, "checkpoints hold this layout");

/* How much of the plan seems to be done. */
double place_fraction(const struct place *place);
/* A bit for each buffer that is dead here. */
uint64_t place_dead_buffers(const struct place *place, const struct app *app);
/* Whether no loop that is under way has scratch buffers that are alive. */
bool place_is_lean(const struct place *place, const struct app *app);
/* Whether a run of the app's plan could be at such a place. */
bool place_is_sound(const struct place *place, const struct app *app);
