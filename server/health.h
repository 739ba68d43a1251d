/* Whether the writer can commit, found out by having it do so. Askers share one trial. */
#pragma once

#include "server/http/request.h"

struct health;

/* Free it with free(), once the writer has stopped. */
struct health *health_new(void);
/* The handler for /healthz. */
bool health_answer(struct health *health, struct request *request, struct error *err);
/* Call often: fails those who have waited too long for the writer. INT64_MAX fails all. */
void health_release_overdue(struct health *health, int64_t now_ms);
