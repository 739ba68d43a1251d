/* The scheduler's work that no request sets off. */
#pragma once

#include "server/server.h"

/* One round: whatever has come due. */
void keeper_work(struct server *server);
/* Passes a committed change's news to the threads that wait for it. `server` is a struct server. */
news_listener keeper_spread_news;
