/* Numbers that look random, and are the same for the same seed on every machine (SplitMix64). */
#pragma once

#include "common/base.h"

struct dice {
    uint64_t state;
};

static inline uint64_t dice_next(struct dice *dice)
{
    uint64_t bits = dice->state += 0x9e3779b97f4a7c15;

    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

/* 0 where `count` is. */
static inline size_t dice_below(struct dice *dice, size_t count)
{
    return count ? dice_next(dice) % count : 0;
}

static inline void dice_fill(struct dice *dice, void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((unsigned char *)bytes)[i] = (unsigned char)dice_next(dice);
}

#define DICE_PICK(dice, array) ((array)[dice_below(dice, COUNT_OF(array))])
