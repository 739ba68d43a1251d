#include "tests/sim/chance.h"

#include <math.h>

uint64_t chance_mix(uint64_t number)
{
    for (int round = 0; round < 3; round++)
        number = (number ^ number >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    return number ^ number >> 32;
}

uint64_t chance_next(struct chance *chance)
{
    return chance_mix(chance->state += UINT64_C(0x9e3779b97f4a7c15));
}

double chance_uniform(struct chance *chance)
{
    return ((double)(chance_next(chance) >> 12) + 0.5) * 0x1p-52;
}

double chance_exponential(struct chance *chance, double mean)
{
    return -mean * log(chance_uniform(chance));
}

double chance_normal(struct chance *chance)
{
    const double radius = sqrt(2 * chance_exponential(chance, 1));

    return radius * cos(2 * M_PI * chance_uniform(chance));
}
