/* A program's task as files: what the confined program is given, and the report that is made from
 * what it leaves. None of these needs the lock; the task must be taken. */
#pragma once

#include "agent/work/agent.h"
#include "common/program.h"
#include "common/program_client.h"

/* One start of a program. Start from {0}. */
struct attempt {
    const struct task *task;
    struct program_job job;
    struct program_file files[1 + PROGRAM_MAX_LIBRARIES], inputs[PROGRAM_MAX_INPUTS],
        outputs[PROGRAM_MAX_OUTPUTS];
    struct path folder; /* the project's, from the root */
    struct spool {
        int fd;
        int64_t size_bytes;
    } spools[LOG_STREAMS];
    struct arena arena;
};

/* Hashes each file, as runner_load does, and with the same errors. Call attempt_end whatever
 * happens. */
bool attempt_prepare(struct attempt *attempt, const struct task *task, const struct device *device,
                     struct error *err);
/* Keeps what the program has printed. Too much gives ERR_UNIT, and a full disk ERR_STORE. */
bool attempt_add_output(struct attempt *attempt, int stream, const void *bytes, size_t size,
                        struct error *err);
/* ERR_UNIT says how the unit failed, and ERR_INVALID that this host cannot run it. */
bool attempt_report(struct attempt *attempt, const struct program_ending *ending,
                    struct report *report, struct error *err);
/* Removes its files, unless a report needs them. */
void attempt_end(struct attempt *attempt, bool is_reported);
