/* Removes the files that nothing needs. */
#pragma once

#include "server/server.h"

/* One round. */
void sweeper_work(struct server *server);
int64_t sweeper_interval_ms(const struct config *config);
