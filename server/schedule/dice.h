/* Draws that no host can foresee, and that a simulation can repeat. */
#pragma once

#include "common/base.h"

struct dice {
    unsigned char seed[16];
    uint64_t thrown;
};

/* From 0 up to, and without, `count`. */
uint64_t dice_below(struct dice *dice, uint64_t count);
