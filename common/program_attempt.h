/* One start of a program for one unit, as files: what the confined program is given, and the unit's
 * outputs that are made from what it leaves. The agent and `lull test` share it. */
#pragma once

#include "common/log_piece.h"
#include "common/program.h"
#include "common/program_client.h"
#include "common/runner_client.h"

/* The caller sets the first part, and the rest to 0. */
struct program_attempt {
    const struct manifest *manifest;
    const struct unit *unit;
    struct file_locator bundle_files, input_files;
    bool owns_files;    /* and so may let all read them, which saves a copy */
    struct path prefix; /* an output's path is this and its name */

    struct program_job job;
    struct program_file files[1 + PROGRAM_MAX_LIBRARIES], inputs[PROGRAM_MAX_INPUTS],
        outputs[PROGRAM_MAX_OUTPUTS];
    struct spool {
        int fd;
        int64_t size_bytes;
    } spools[LOG_STREAMS];
    struct arena arena;
};

/* Makes the job. It hashes each file, as runner_load does, and with the same errors. Call
 * attempt_end whatever happens. */
bool attempt_prepare(struct program_attempt *attempt, const struct device *device,
                     struct error *err);
/* Keeps what the event says was printed, if anything. Too much gives ERR_UNIT, and a full disk
 * ERR_STORE. */
bool attempt_take_event(struct program_attempt *attempt, const struct program_event *event,
                        struct error *err);
/* Packs the outputs as a collector does. ERR_UNIT says how the unit failed, and ERR_INVALID that
 * this host cannot run it. */
bool attempt_collect(struct program_attempt *attempt, const struct program_ending *ending,
                     struct text *packed, struct error *err);
void attempt_end(struct program_attempt *attempt, bool keeps_outputs);
