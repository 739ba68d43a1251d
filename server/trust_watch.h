/* What a running server does about its trust file, and about whatever expires. */
#pragma once

#include "common/trust_file.h"
#include "server/server.h"

/* Before any thread starts: makes the folder and the batches agree with the stored trust file. */
bool trust_watch_start(struct server *server, struct schedule *schedule, struct error *err);
/* Once a trust file has been committed: takes up its TLS key, and wakes every parked agent. */
void trust_watch_take(struct server *server, const struct trust_file *file);
/* Call now and then. Notices a changed certificate, and once a day logs what will soon expire. */
void trust_watch_look(struct server *server, bool must_reload);
