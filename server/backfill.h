/* Copies the database's log into the database. SQLite would do that in the commit that makes the
 * log long, and every sync would wait a tenth of a second or more for the disk. */
#pragma once

#include "server/server.h"

void backfill_work(struct server *server);
