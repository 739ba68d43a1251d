/* The first process in a program's namespaces. It confines itself, starts the program, adopts its
 * orphans and pauses it. The program can neither signal it nor look into it.
 *
 * On CHANNEL_FD it waits for PACKET_RUN; sends PACKET_CONFINED, with the descriptors below, once
 * the program runs; answers each PACKET_PAUSE in kind, or with PACKET_FAILED; and ends with
 * PACKET_DONE or PACKET_BROKEN. */
#pragma once

#include "agent/runner/program_gpu.h"
#include "common/program_client.h"

/* The user and the group that a program sees itself as: nobody. */
#define PROGRAM_USER 65534

enum init_fd {
    INIT_FD_PROC,
    INIT_FD_SCRATCH,
    INIT_FD_STDOUT,
    INIT_FD_STDERR,
    INIT_FD_COUNT,
};

struct init_setup {
    const struct program_job *job;
    struct gpu_place gpu;
    bool is_root; /* the runner is */
};

_Noreturn void init_run(const struct init_setup *setup);
