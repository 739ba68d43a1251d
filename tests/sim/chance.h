/* Seeded random numbers, the same on every machine. */
#pragma once

#include <stdint.h>

struct chance {
    uint64_t state;
};

uint64_t chance_mix(uint64_t number);
uint64_t chance_next(struct chance *chance);
/* Above 0 and below 1. */
double chance_uniform(struct chance *chance);
double chance_exponential(struct chance *chance, double mean);
double chance_normal(struct chance *chance);
