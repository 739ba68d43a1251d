/* A few threads that take parked requests in turn. */
#pragma once

#include "server/http/request.h"

struct workers;

struct workers *workers_start(void (*work)(struct request *request));
void workers_add(struct workers *workers, struct request *request);
/* Finishes what is waiting first. */
void workers_stop(struct workers *workers);
