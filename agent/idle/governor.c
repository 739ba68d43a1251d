#include "agent/idle/governor.h"

#include <math.h>

#define STEP_MS 1000
#define LEAST_PERCENT 5
#define MOST_VAIN_STEPS 5
#define LEAVE_ABOVE_CELSIUS 10
#define RETURN_BELOW_CELSIUS 3
#define WATTS_AIM 0.96

int governor_percent(const struct governor *governor)
{
    return (int)(100 - governor->rest_percent);
}

/* By how much to scale the share. A card warms over tens of seconds, so the steps are small. */
static double factor_for_heat(const struct governor_input *input)
{
    if (!input->max_celsius || input->celsius < 0)
        return INFINITY;
    const double spare = (double)(input->max_celsius - input->celsius) - 1;
    return spare < 0 ? fmax(1 + 0.05 * spare, 0.5) : fmin(1 + 0.01 * spare, 1.1);
}

/* The meter lags by a second, so only part of the gap is closed at each step. */
static double factor_for_power(const struct governor_input *input, int watts)
{
    if (!input->max_watts || watts < 0)
        return INFINITY;
    return fmin(pow(WATTS_AIM * (double)input->max_watts / GREATER(watts, 1), 0.7), 1.1);
}

static bool is_over(int reading, int64_t limit)
{
    return limit && reading > limit;
}

static void step_at_work(struct governor *governor, const struct governor_input *input)
{
    const double factor = fmin(factor_for_heat(input), factor_for_power(input, governor->watts));
    const bool is_in_vain =
        governor_percent(governor) <= LEAST_PERCENT &&
        (is_over(input->celsius, input->max_celsius) || is_over(governor->watts, input->max_watts));

    governor->rest_percent =
        100 - fmin(fmax((100 - governor->rest_percent) * factor, LEAST_PERCENT), 100);
    governor->vain_steps = is_in_vain ? governor->vain_steps + 1 : 0;
    governor->is_overwhelmed = governor->vain_steps >= MOST_VAIN_STEPS ||
                               is_over(input->celsius - LEAVE_ABOVE_CELSIUS, input->max_celsius);
}

void governor_step(struct governor *governor, const struct governor_input *input, int64_t now_ms)
{
    governor->celsius = input->celsius;
    governor->watts_sum += input->watts;
    governor->watts_count++;
    /* Short tasks have gaps between them, which must not put the step off. */
    governor->has_worked = input->is_working || (governor->has_worked && !governor->is_overwhelmed);
    if (governor->has_worked && now_ms - governor->stepped_ms < STEP_MS)
        return;
    governor->watts = (int)round(governor->watts_sum / governor->watts_count);
    governor->watts_sum = governor->watts_count = 0;
    governor->stepped_ms = now_ms;
    if (governor->has_worked) {
        governor->has_worked = false;
        step_at_work(governor, input);
        return;
    }
    /* Between two runners the device is still warm, which is no reason to stay away. */
    governor->vain_steps = 0;
    governor->is_overwhelmed =
        is_over(input->celsius +
                    (governor->is_overwhelmed ? RETURN_BELOW_CELSIUS : -RETURN_BELOW_CELSIUS),
                input->max_celsius) ||
        (governor->is_overwhelmed && is_over(governor->watts, input->max_watts));
}
