/* What a job answers on its socket while it waits to join. */
#pragma once

#include "agent/job.h"

/* A control_handler, which takes the job. Orders go to the folder, which is read once it has
 * joined. */
bool job_answer(void *job, const json_t *request, const struct caller *caller, json_t **reply,
                struct error *err);
