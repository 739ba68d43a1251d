/* Removes the files that nothing has needed for file_grace_seconds, and uploads that were left. */
#pragma once

#include "server/server.h"

/* One round. */
void sweeper_work(struct server *server);
int64_t sweeper_interval_ms(const struct config *config);
