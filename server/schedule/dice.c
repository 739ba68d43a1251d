#include "server/schedule/dice.h"

#include <sodium.h>

uint64_t dice_below(struct dice *dice, uint64_t count)
{
    uint64_t number;

    _Static_assert(sizeof dice->seed == crypto_shorthash_KEYBYTES, "the seed is the hash's key");
    dice->thrown++;
    crypto_shorthash((unsigned char *)&number, (const unsigned char *)&dice->thrown,
                     sizeof dice->thrown, dice->seed);
    return number % count;
}
