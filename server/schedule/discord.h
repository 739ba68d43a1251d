/* Telling honest disagreement from lies. Where honest devices differ, the app is at fault: so no
 * device is blamed, and a batch in which they keep differing is held. A batch's `discord` counts
 * those units. */
#pragma once

#include "server/schedule/hearing.h"

/* The submitter has had the batch go on regardless. */
#define DISCORD_IGNORED (-1)

/* Whether a report that lost may be honest. */
bool discord_excuses(const struct hearing *hearing, struct verdict verdict, int loser);
/* Call with each verdict, before it takes effect. */
bool discord_review(struct hearing *hearing, struct verdict verdict, struct error *err);
