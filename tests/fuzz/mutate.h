/* Changes to JSON that leave it JSON. Most changes to its bytes would not get past Jansson. */
#pragma once

#include "tests/fuzz/dice.h"

/* Changes bytes in place, and returns their new size, which is at most `room`. */
typedef size_t byte_mutator(uint8_t *bytes, size_t size, size_t room);

/* Changes one of the objects that begin a line, or follow its first byte. Where there is none, and
 * at times anyway, it leaves the job to `mutate_bytes`, as it does for strings. */
size_t mutate(struct dice *dice, byte_mutator *mutate_bytes, uint8_t *bytes, size_t size,
              size_t room);
