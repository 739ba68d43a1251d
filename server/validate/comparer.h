/* The thread that reads files to settle pending comparisons, so that the writer never has to. */
#pragma once

#include "server/server.h"

/* One round: tries each pending comparison once. A failure is logged, and stays pending. */
void comparer_work(struct server *server);
