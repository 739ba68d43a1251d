#include "agent/runner/width.h"

#include <math.h>

#include "common/channel.h"

/* Below this share of the time at work, the lanes lack units, and say nothing about the GPU. */
#define LEAST_OCCUPIED 0.7
#define LEAST_GAIN 1.15
/* Once a trial has failed, later ones are measured for longer, or luck would win in the end. */
#define RETRIAL_SPAN_MS 2000
#define FIRST_GAP_MS 1000
#define LONGEST_GAP_MS 120000

static void end_trial(struct width *width, double speed, int64_t now_ms)
{
    /* A small step, up to the ceiling, cannot gain as much as a doubling. */
    const double step = (double)width->lanes / width->lanes_before;
    const bool helped = speed * step >= width->speed_before * pow(LEAST_GAIN, step - 1);

    width->trial_gap_ms =
        helped ? 0 : LESSER(GREATER(2 * width->trial_gap_ms, FIRST_GAP_MS), LONGEST_GAP_MS);
    width->next_trial_ms = now_ms + width->trial_gap_ms;
    width->lanes = helped ? width->lanes : width->lanes_before;
    width->lanes_before = 0;
}

bool width_step(struct width *width, const struct width_sample *sample, int64_t capacity,
                int64_t span_ms, int64_t now_ms)
{
    if (sample->slices < width->lanes || sample->launches == 0 || sample->lane_ms <= 0)
        return false;
    if (width->trial_gap_ms && now_ms >= width->next_trial_ms && span_ms < RETRIAL_SPAN_MS)
        return false;
    const double fitting = (double)capacity * (double)sample->launches / sample->threads;
    width->room = (int)fmin(fmax(fitting, 1), RUNNER_MAX_LANES);
    const int ceiling = LESSER(width->room, width->most);
    const double speed = sample->threads / sample->lane_ms;

    if (width->lanes > ceiling) {
        width->lanes = ceiling;
        width->lanes_before = 0;
    } else if (sample->lane_ms >= LEAST_OCCUPIED * width->lanes * (double)span_ms) {
        if (width->lanes_before)
            end_trial(width, speed, now_ms);
        if (width->lanes < ceiling && now_ms >= width->next_trial_ms) {
            width->lanes_before = width->lanes;
            width->speed_before = speed;
            width->lanes = LESSER(2 * width->lanes, ceiling);
        }
    }
    return true;
}
