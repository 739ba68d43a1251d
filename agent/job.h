/* A job: a run that joins by itself, with a link from the environment, as one more host of an
 * account. Its folder is a temporary one, unless --dir names one or --pool a folder of them. */
#pragma once

#include "agent/folder.h"
#include "agent/os/control.h"

struct job {
    struct path folder;
    bool is_temporary;
    int lock; /* of the folder */
    struct control *control;
};

/* Whether `run` is to be one. */
bool job_is_meant(const struct arguments *arguments);
/* Leaves the folder joined and locked, with its socket open. `end_at_ms` is the time limit, or 0.
 * Call job_end either way. */
bool job_begin(const struct arguments *arguments, int64_t end_at_ms, struct job *job,
               struct error *err);
void job_end(struct job *job);
/* Refuses the flags that only a job takes. */
bool job_refuse_flags(const struct arguments *arguments, struct error *err);
