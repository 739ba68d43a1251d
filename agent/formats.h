/* The formats of the files that the agent rewrites or removes without being asked to. */
#pragma once

#include "common/error.h"

#define PAUSES_FILE "pauses.json"
#define PAUSES_FORMAT 1
#define TALLY_FILE "tally.json"
#define TALLY_FORMAT 1
#define OUTBOX_FORMAT 1
#define OUTBOX_GROUP_MAX_BYTES (32 * MIB)

/* Fails if a later version wrote any of these, or agent.conf. A damaged file passes: its reader
 * knows what to do with it. */
bool formats_check(const char *folder, struct error *err);
