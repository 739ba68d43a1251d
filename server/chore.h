/* A thread that does one job now and then: after `first_ms`, at intervals, and when nudged. */
#pragma once

#include "common/base.h"

struct server;
struct chore;

struct chore *chore_start(void (*work)(struct server *server), struct server *server,
                          int64_t first_ms, int64_t every_ms);
void chore_nudge(struct chore *chore);
/* Waits for the job in hand. The chore may still be nudged, until it is freed with free(). */
void chore_stop(struct chore *chore);
