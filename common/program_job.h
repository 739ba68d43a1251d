/* A program's job on its way to the runner. Its numbers are in the packet, and its strings in a
 * file that comes with it, each ended by a NUL: they need not be UTF-8, nor fit a packet. */
#pragma once

#include "common/program_client.h"

/* A job and all that it points to. It lasts as long as the runner. */
struct received_job {
    struct program_job job;
    struct program_file files[3 * PROGRAM_MOST_FILES];
    const char *words[2 * (PROGRAM_MOST_WORDS + 1)];
    struct text strings;
};

bool program_job_check(const struct program_job *job, struct error *err);
bool program_job_send(int channel, const struct program_job *job, struct error *err);
bool program_job_receive(int channel, struct received_job *received, struct error *err);
/* Whether the job has an output of that name. */
bool program_job_writes(const struct program_job *job, const char *name);
