/* Decides how many units run side by side. The size of their launches says how many would fit the
 * GPU; within that, the number doubles for as long as that is seen to help. It reads no clock. */
#pragma once

#include "common/base.h"

/* Start from {most, lanes}. */
struct width {
    int most;
    int lanes;
    int room;            /* how many would fit; 0 until that is known */
    int lanes_before;    /* while a greater number is on trial; otherwise 0 */
    double speed_before; /* of one lane then */
    int64_t next_trial_ms, trial_gap_ms;
};

/* The slices that ended in some span of time, over all lanes. */
struct width_sample {
    int64_t slices, launches;
    double threads;
    double lane_ms; /* how long their lanes took over them */
};

/* Returns false, changing nothing, if the sample should grow first. */
bool width_step(struct width *width, const struct width_sample *sample, int64_t capacity,
                int64_t span_ms, int64_t now_ms);
