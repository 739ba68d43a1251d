/* A few threads that take parked requests. Callers take turns, so one who has sent many requests
 * does not keep another waiting behind them all. */
#pragma once

#include "server/http/request.h"

#define WORKERS_MOST_THREADS 4

struct workers;

/* With a `niceness` above 0, the threads give way to the server's others. */
struct workers *workers_start(void (*work)(struct request *request), int thread_count,
                              int niceness);
/* Those with the same `caller` are taken in the order that they came. */
void workers_add(struct workers *workers, struct request *request, uint64_t caller);
/* Finishes what is waiting first. */
void workers_stop(struct workers *workers);
